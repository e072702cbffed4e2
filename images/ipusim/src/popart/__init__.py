"""PopART on simulated IPUs. onnxruntime computes inference, and PyTorch training."""

from ipusim import SDK_VERSION as _SDK_VERSION
from popart._builder import Builder
from popart._data_flow import AnchorReturnType, DataFlow, PyStepIO, PyStepIOCallback
from popart._devices import DeviceInfo, DeviceManager
from popart._enums import (
    AccumulateOuterFragmentSchedule,
    AdamMode,
    BatchSerializationBatchSchedule,
    DeviceConnectionType,
    MergeVarUpdateType,
    RecomputationType,
    ReductionType,
    SubgraphCopyingStrategy,
    SyntheticDataMode,
    VirtualGraphMode,
    WeightDecayMode,
)
from popart._errors import OutOfMemoryException, popart_exception
from popart._inference import InferenceSession
from popart._logging import getLogger
from popart._optimizers import SGD, Adam, ClipNormSettings, ConstSGD
from popart._options import SessionOptions
from popart._tensors import InputShapeInfo, TensorInfo
from popart._training import TrainingSession, reservedGradientPrefix
from popart._weights import PyWeightsIO

__version__ = f"{_SDK_VERSION}+ipusim"
__all__ = [
    "SGD",
    "AccumulateOuterFragmentSchedule",
    "Adam",
    "AdamMode",
    "AnchorReturnType",
    "BatchSerializationBatchSchedule",
    "Builder",
    "ClipNormSettings",
    "ConstSGD",
    "DataFlow",
    "DeviceConnectionType",
    "DeviceInfo",
    "DeviceManager",
    "InferenceSession",
    "InputShapeInfo",
    "MergeVarUpdateType",
    "OutOfMemoryException",
    "PyStepIO",
    "PyStepIOCallback",
    "PyWeightsIO",
    "RecomputationType",
    "ReductionType",
    "SessionOptions",
    "SubgraphCopyingStrategy",
    "SyntheticDataMode",
    "TensorInfo",
    "TrainingSession",
    "VirtualGraphMode",
    "WeightDecayMode",
    "getLogger",
    "popart_exception",
    "reservedGradientPrefix",
]


def __getattr__(name: str) -> object:
    raise AttributeError(f"popart.{name} is not simulated. PopART's page in Podbay's manual lists what is.")
