"""PopEF: reads what an exported executable says of itself."""

from popef._reader import Anchor, ExecutableReader, Metadata, OpaqueReader, Reader, TensorInfo, TensorType
from popef._types import DataType, popefTypeToNumpyDType

__all__ = [
    "Anchor",
    "DataType",
    "ExecutableReader",
    "Metadata",
    "OpaqueReader",
    "Reader",
    "TensorInfo",
    "TensorType",
    "popefTypeToNumpyDType",
]


def __getattr__(name: str) -> object:
    raise AttributeError(f"popef.{name} is not simulated. These are: {', '.join(__all__)}.")
