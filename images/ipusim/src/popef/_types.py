"""PopEF's element types."""

from __future__ import annotations

from enum import Enum

import numpy as np


class DataType(Enum):
    BOOL = "bool"
    F16 = "float16"
    F32 = "float32"
    F64 = "float64"
    S8 = "int8"
    U8 = "uint8"
    S16 = "int16"
    U16 = "uint16"
    S32 = "int32"
    U32 = "uint32"
    S64 = "int64"
    U64 = "uint64"


def popefTypeToNumpyDType(data_type: DataType) -> np.dtype:
    return np.dtype(data_type.value)
