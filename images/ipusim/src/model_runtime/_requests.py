"""Checks a request against the executable, cuts it into micro-batches, and joins their results."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from ipusim import serving
from model_runtime._config import NO_BATCHING_DIM, ModelRunnerConfig


class Request:
    def __init__(self, model: serving.Servable, config: ModelRunnerConfig, given: Mapping[str, Any]) -> None:
        self._model, self._frozen = model, config.frozen_inputs
        self._may_pad = config.batching_dim != NO_BATCHING_DIM
        self._axis = config.batching_dim if self._may_pad else 0
        self._inputs = [tensor for tensor in model.inputs if tensor.name not in self._frozen]
        names = [tensor.name for tensor in self._inputs]
        if set(given) != set(names):
            raise RuntimeError(f"The model's inputs are {names}, and the request has {list(given)}.")
        self._arrays = {tensor.name: typed(tensor, given[tensor.name]) for tensor in self._inputs}
        # How many micro-batches it holds, which need not be a whole number.
        self._length = self._common_length()
        self._runs = -(-self._length // 1)
        if self._length != self._runs:
            self._check_padding()

    def _common_length(self) -> Fraction:
        lengths = {self._length_of(tensor) for tensor in self._inputs} or {Fraction(1)}
        if len(lengths) > 1:
            shapes = {name: list(array.shape) for name, array in self._arrays.items()}
            raise RuntimeError(f"The inputs {shapes} hold different numbers of batches. Give each the same.")
        return lengths.pop()

    def _length_of(self, tensor: serving.Tensor) -> Fraction:
        shape, axis = list(self._arrays[tensor.name].shape), self._axis
        if shape == tensor.shape:
            return Fraction(1)
        differing = [at for at, (size, own) in enumerate(zip(shape, tensor.shape)) if size != own]
        if len(shape) != len(tensor.shape) or differing != [axis] or not shape[axis]:
            raise RuntimeError(
                f"{tensor.name} has the shape {shape}, and the model was compiled for {tensor.shape}. "
                f"Only dimension {axis}, the batch, can differ."
            )
        return Fraction(shape[axis], tensor.shape[axis])

    def _check_padding(self) -> None:
        size = self._inputs[0].shape[self._axis]
        if not self._may_pad:
            raise RuntimeError(
                f"The batch must be a multiple of {size}, and this one has {size * self._length}. "
                "To have it padded, set ModelRunnerConfig.batching_dim."
            )
        for tensor in self._model.outputs:
            if tensor.shape[self._axis : self._axis + 1] != [size]:
                raise RuntimeError(
                    f"The batch cannot be padded, as {tensor.name}, of shape {tensor.shape}, has no entry "
                    f"for each sample in dimension {self._axis}. Send a multiple of {size}."
                )

    def _micro_batch(self, tensor: serving.Tensor, run: int) -> np.ndarray:
        if tensor.name in self._frozen:
            return self._frozen[tensor.name]
        array = self._arrays[tensor.name]
        if self._length == 1:
            return array
        size = tensor.shape[self._axis]
        # Padding repeats the last sample, where zeros might be no valid input.
        return array.take(range(run * size, (run + 1) * size), self._axis, mode="clip")

    def answer(self, run: serving.Run) -> dict[str, np.ndarray]:
        results = [
            run([self._micro_batch(one, at) for one in self._model.inputs]) for at in range(self._runs)
        ]
        return {one.name: self._joined(one, parts) for one, parts in zip(self._model.outputs, zip(*results))}

    def _joined(self, tensor: serving.Tensor, parts: tuple[np.ndarray, ...]) -> np.ndarray:
        if self._axis >= len(tensor.shape):
            return np.stack(parts)
        unpadded = slice(int(tensor.shape[self._axis] * self._length))
        return np.ascontiguousarray(
            np.concatenate(parts, self._axis)[(slice(None),) * self._axis + (unpadded,)]
        )


def typed(tensor: serving.Tensor, given: Any) -> np.ndarray:
    """`given` as an array, if it has the tensor's type."""
    array = np.asarray(given)
    if array.dtype != tensor.dtype:
        raise RuntimeError(
            f"{tensor.name} is {array.dtype}, and the model takes {tensor.dtype}. Convert it with astype()."
        )
    return array
