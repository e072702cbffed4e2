"""Matches the tensors that config.pbtxt declares with those of the executable."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig
from tritonclient.utils import np_to_triton_dtype

from ipusim import serving
from ipusim_serving.errors import LoadError


@dataclass(frozen=True)
class Tensor:
    """An input or an output as callers see it. Shapes leave out the batch, if the model has one."""

    name: str
    dtype: np.dtype
    shape: list[int]
    position: int
    compiled_shape: list[int]

    @property
    def datatype(self) -> str:
        return np_to_triton_dtype(self.dtype)


def match(path: Path, config: ModelConfig, model: serving.Servable) -> tuple[list[Tensor], list[Tensor]]:
    """The inputs and the outputs of the config at `path`, in its order."""
    batched = config.max_batch_size > 0

    def side(kind: str, declared: Sequence[Any], compiled: list[serving.Tensor]) -> list[Tensor]:
        positions = _positions(path, kind, [one.name for one in declared], compiled)
        return [_tensor(path, one, at, compiled[at], batched) for one, at in zip(declared, positions)]

    return side("input", config.input, model.inputs), side("output", config.output, model.outputs)


def batch_size(path: Path, model: serving.Servable, outputs: list[Tensor]) -> int:
    """How many samples the executable takes at a time."""
    used = [*model.inputs, *(model.outputs[one.position] for one in outputs)]
    sizes = {tuple(one.shape[:1]) for one in used}
    if len(sizes) > 1 or sizes == {()} or not model.inputs:
        raise LoadError(
            f"{path} has a max_batch_size, but the executable's tensors do not all begin with one batch "
            f"dimension: {_listed(used)}. Write max_batch_size: 0, and whole shapes as dims."
        )
    return used[0].shape[0]


def _listed(tensors: list[serving.Tensor]) -> str:
    return ", ".join(f"{one.dtype} {one.shape}" for one in tensors)


def _positions(path: Path, kind: str, names: list[str], compiled: list[serving.Tensor]) -> list[int]:
    """Where each name is in the executable: by its number if all have one, and else by its order."""
    if len(set(names)) < len(names) or "" in names:
        raise LoadError(f"{path} has the {kind}s {names}. Give each a name of its own.")
    matches = [re.fullmatch(rf"{kind}(?:(?:_+|/)?([0-9]+))?", name, re.IGNORECASE) for name in names]
    numbers = [int(found[1] or 0) for found in matches if found]
    numbered = len(set(numbers)) == len(names) > 0
    if len(names) == len(compiled):
        return [sorted(numbers).index(number) for number in numbers] if numbered else list(range(len(names)))
    if kind == "output" and numbered and max(numbers) < len(compiled):
        return numbers
    raise LoadError(
        f"{path} declares {len(names)} {kind}(s), and the executable has {len(compiled)}: "
        f"{_listed(compiled)}. Declare each, from {kind}_0 on."
    )


def _tensor(path: Path, declared: Any, position: int, compiled: serving.Tensor, batched: bool) -> Tensor:
    dtype = np.dtype(compiled.dtype)
    data_type = f"TYPE_{np_to_triton_dtype(dtype)}"
    if declared.data_type != DataType.Value(data_type):
        raise LoadError(
            f"{path} gives {declared.name} another type than the executable's {compiled.dtype}. "
            f"Write data_type: {data_type}."
        )
    own, dims = compiled.shape[batched:], list(declared.dims)
    reshaped = declared.HasField("reshape")
    inner = list(declared.reshape.shape) if reshaped else dims
    if len(inner) != len(own) or any(size not in (-1, fixed) for size, fixed in zip(inner, own)):
        note = "which leaves out the batch" if batched else "or set max_batch_size"
        raise LoadError(
            f"{path} gives {declared.name} the shape {inner}, and the executable has {compiled.shape}. "
            f"Write {'reshape.shape' if reshaped else 'dims'}: {own}, {note}."
        )
    if reshaped and (min(dims, default=1) < 1 or math.prod(dims) != math.prod(own)):
        raise LoadError(
            f"{path} cannot reshape the dims {dims} of {declared.name} to {own}. "
            f"Give fixed dims that hold {math.prod(own)} values."
        )
    return Tensor(declared.name, dtype, dims if reshaped else own, position, own)
