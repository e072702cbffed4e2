"""PopART's inference on simulated IPUs, computed by onnxruntime; and the option enums that PopTorch takes."""

from ipusim import SDK_VERSION as _SDK_VERSION
from popart._builder import Builder
from popart._data_flow import AnchorReturnType, DataFlow, PyStepIO, PyStepIOCallback
from popart._devices import DeviceInfo, DeviceManager
from popart._enums import (
    AccumulateOuterFragmentSchedule,
    BatchSerializationBatchSchedule,
    DeviceConnectionType,
    MergeVarUpdateType,
    RecomputationType,
    SubgraphCopyingStrategy,
    SyntheticDataMode,
    VirtualGraphMode,
)
from popart._errors import OutOfMemoryException, popart_exception
from popart._options import SessionOptions
from popart._session import InferenceSession, TrainingSession
from popart._tensors import InputShapeInfo, TensorInfo

__version__ = f"{_SDK_VERSION}+ipusim"
__all__ = [
    "AccumulateOuterFragmentSchedule",
    "AnchorReturnType",
    "BatchSerializationBatchSchedule",
    "Builder",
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
    "RecomputationType",
    "SessionOptions",
    "SubgraphCopyingStrategy",
    "SyntheticDataMode",
    "TensorInfo",
    "TrainingSession",
    "VirtualGraphMode",
    "popart_exception",
]


def __getattr__(name: str) -> object:
    raise AttributeError(f"popart.{name} is not simulated: only PopART's inference is. Train with PopTorch.")
