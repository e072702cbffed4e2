"""The reader of PopEF files, and the parts that it finds in them."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ipusim import serving
from ipusim.errors import SimulatorError
from popef._files import open_export
from popef._types import DataType


class TensorType(Enum):
    INPUT = auto()
    OUTPUT = auto()


@dataclass(frozen=True)
class TensorInfo:
    _tensor: serving.Tensor

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def dataType(self) -> DataType:
        return DataType(self._tensor.dtype)

    def numpyDType(self) -> np.dtype:
        return np.dtype(self._tensor.dtype)

    def numElements(self) -> int:
        return math.prod(self._tensor.shape)

    def sizeInBytes(self) -> int:
        return self.numElements() * self.numpyDType().itemsize


@dataclass(frozen=True)
class Anchor:
    """An input or an output of an executable."""

    _tensor: serving.Tensor
    _type: TensorType

    def name(self) -> str:
        return self._tensor.name

    def type(self) -> TensorType:
        return self._type

    def tensorInfo(self) -> TensorInfo:
        return TensorInfo(self._tensor)


class Metadata:
    def __init__(self, model: serving.Servable) -> None:
        self._name, self._ipus, self._replicas = model.name, model.ipus, model.replicas
        self._anchors = [
            *(Anchor(tensor, TensorType.INPUT) for tensor in model.inputs),
            *(Anchor(tensor, TensorType.OUTPUT) for tensor in model.outputs),
        ]

    def anchors(self) -> list[Anchor]:
        return list(self._anchors)

    def executable(self) -> str:
        return self._name

    def numIpus(self) -> int:
        return self._ipus

    def replicationFactor(self) -> int:
        return self._replicas


@dataclass(frozen=True)
class ExecutableReader:
    name: str


@dataclass(frozen=True)
class OpaqueReader:
    """What only the framework understands: here, the simulator's description of the model, as JSON."""

    name: str
    executable: str
    _data: bytes

    def data(self) -> bytes:
        return self._data


class Reader:
    """Collects the parts of every file that it parses."""

    def __init__(self) -> None:
        self._metadata: list[Metadata] = []
        self._blobs: list[OpaqueReader] = []

    def parseFile(self, filename: str | bytes | os.PathLike[str]) -> None:
        try:
            model, archive = open_export(filename)
        except SimulatorError as error:
            raise RuntimeError(str(error)) from None
        self._metadata.append(Metadata(model))
        self._blobs.append(OpaqueReader("ipusim", model.name, json.dumps(archive.document).encode()))

    def metadata(self) -> list[Metadata]:
        return list(self._metadata)

    def executables(self) -> list[ExecutableReader]:
        return [ExecutableReader(one.executable()) for one in self._metadata]

    def opaqueBlobs(self) -> list[OpaqueReader]:
        return list(self._blobs)
