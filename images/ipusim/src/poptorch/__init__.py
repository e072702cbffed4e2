"""PopTorch 3.3 on simulated IPUs."""

import importlib.util

from ipusim import SDK_VERSION as _SDK_VERSION
from ipusim.sdk import import_hook as _import_hook
from ipusim.sdk.metadata import announce as _announce

if importlib.util.find_spec("torch") is None:
    raise ImportError(
        "poptorch needs PyTorch, which this Python lacks. In Podbay, choose the `pytorch` image for the "
        "workspace. Elsewhere, install torch."
    )

from poptorch import _impl, _pickles, _poplar_executor, _torch_ops, optim, profiling  # noqa: F401
from poptorch._arguments.structures import ICustomArgParser, registerCustomArgParser
from poptorch._compiler.blocks import BeginBlock, Block, BlockFunction, module_repr, removeBlocks
from poptorch._compiler.hooks import registerPostCompileHook, registerPreCompileHook
from poptorch._compiler.name_scopes import NameScope
from poptorch._custom_ops.calls import custom_op
from poptorch._data.accessor import AsynchronousDataAccessor
from poptorch._data.loader import DataLoader
from poptorch._errors import Error, RecoverableError, UnrecoverableError
from poptorch._logging import setLogLevel
from poptorch._options.branches import TensorLocationSettings
from poptorch._options.config_file import ConfigFileError
from poptorch._options.strategies import (
    ParallelPhasedExecution,
    Phase,
    PipelinedExecution,
    SerialPhasedExecution,
    ShardedExecution,
    Stage,
)
from poptorch._poplar_executor import PoplarExecutor
from poptorch._runtime.hardware import ipuHardwareIsAvailable, ipuHardwareVersion
from poptorch._wrapping import inferenceModel, load, trainingModel
from poptorch.enums import (
    AutoStage,
    CommGroupType,
    ConnectionType,
    DataLoaderMode,
    HalfFloatCastingBehavior,
    Liveness,
    MatMulSerializationMode,
    MeanReductionStrategy,
    MultiConvPlanType,
    OutputMode,
    OverlapMode,
    ReductionType,
    SharingStrategy,
    SyncPattern,
    VariableRetrievalMode,
)
from poptorch.ops import (
    CPU,
    Attribute,
    MultiConv,
    cond,
    ctc_beam_search_decoder,
    dynamic_slice,
    dynamic_update,
    for_loop,
    fps,
    identity_loss,
    ipu_print_tensor,
    isRunningOnIpu,
    nearest,
    nop,
    recomputationCheckpoint,
    serializedMatMul,
    set_available_memory,
    set_overlap_for_input,
    set_overlap_for_output,
)
from poptorch.options import Options

__version__ = f"{_SDK_VERSION}+ipusim"
__all__ = [
    "CPU",
    "AsynchronousDataAccessor",
    "Attribute",
    "AutoStage",
    "BeginBlock",
    "Block",
    "BlockFunction",
    "CommGroupType",
    "ConfigFileError",
    "ConnectionType",
    "DataLoader",
    "DataLoaderMode",
    "Error",
    "HalfFloatCastingBehavior",
    "ICustomArgParser",
    "Liveness",
    "MatMulSerializationMode",
    "MeanReductionStrategy",
    "MultiConv",
    "MultiConvPlanType",
    "NameScope",
    "Options",
    "OutputMode",
    "OverlapMode",
    "ParallelPhasedExecution",
    "Phase",
    "PipelinedExecution",
    "PoplarExecutor",
    "RecoverableError",
    "ReductionType",
    "SerialPhasedExecution",
    "ShardedExecution",
    "SharingStrategy",
    "Stage",
    "SyncPattern",
    "TensorLocationSettings",
    "UnrecoverableError",
    "VariableRetrievalMode",
    "cond",
    "ctc_beam_search_decoder",
    "custom_op",
    "dynamic_slice",
    "dynamic_update",
    "for_loop",
    "fps",
    "identity_loss",
    "inferenceModel",
    "ipuHardwareIsAvailable",
    "ipuHardwareVersion",
    "ipu_print_tensor",
    "isRunningOnIpu",
    "load",
    "module_repr",
    "nearest",
    "nop",
    "optim",
    "profiling",
    "recomputationCheckpoint",
    "registerCustomArgParser",
    "registerPostCompileHook",
    "registerPreCompileHook",
    "removeBlocks",
    "serializedMatMul",
    "setLogLevel",
    "set_available_memory",
    "set_overlap_for_input",
    "set_overlap_for_output",
    "trainingModel",
]

_announce("poptorch")
_import_hook.install()  # outside an image, nothing else has

_REMOVED = {"AnchorMode": "use OutputMode", "autocast": "cast with half() and float()"}


def __getattr__(name: str) -> object:
    if name in _REMOVED:
        raise AttributeError(f"poptorch.{name} is gone since SDK 3.1: {_REMOVED[name]}.")
    raise AttributeError(f"module 'poptorch' has no attribute {name!r}")
