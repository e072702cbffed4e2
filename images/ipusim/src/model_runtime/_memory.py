"""The tensors of a request and of its answer, by name."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

import popef
from ipusim import serving


@dataclass
class DataDesc:
    """An input or an output of one micro-batch."""

    name: str
    shape: list[int]
    data_type: popef.DataType
    size_in_bytes: int

    @classmethod
    def of(cls, tensor: serving.Tensor) -> DataDesc:
        size = math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize
        return cls(tensor.name, list(tensor.shape), popef.DataType(tensor.dtype), size)

    def numpy_data_type(self) -> np.dtype:
        return popef.popefTypeToNumpyDType(self.data_type)


class InputMemoryView(dict[str, Any]):
    """A NumPy array for each input."""


class OutputMemoryView(dict[str, Any]):
    """A NumPy array for each output, which a request fills."""


class OutputFutureMemory(Mapping[str, Any]):
    """The outputs of a request that may still be running. Reading one waits for it."""

    def __init__(self, future: Future[dict[str, Any]]) -> None:
        self._future = future

    def wait(self) -> None:
        self._future.result()

    def __getitem__(self, name: str) -> Any:
        return self._future.result()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._future.result())

    def __len__(self) -> int:
        return len(self._future.result())
