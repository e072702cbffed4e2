"""One version of a model: checks a request against it, whichever way that came, and runs it."""

from __future__ import annotations

import functools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient.grpc.model_config_pb2 import ModelConfig

from ipusim.serving import Servable
from ipusim_serving import arrays
from ipusim_serving.device import Device
from ipusim_serving.errors import InvalidArgument
from ipusim_serving.triton import tensors
from ipusim_serving.triton.batcher import Arrays, Batcher
from ipusim_serving.triton.tensors import Tensor


@dataclass(frozen=True)
class Input:
    """A request's tensor. `data` is its bytes, or a list of its values."""

    name: str
    datatype: str
    shape: list[int]
    data: memoryview | list[Any]


def refuse_extensions(name: str, parameters: Container[str]) -> None:
    """Refuse those parameters of a tensor that cannot be ignored."""
    if "shared_memory_region" in parameters:
        raise InvalidArgument(f"'{name}' asks for shared memory, which is not supported. Send the data.")
    if "classification" in parameters:
        raise InvalidArgument(f"'{name}' asks for classes, which is not supported. Leave out class_count.")


class Model:
    def __init__(
        self, config_path: Path, config: ModelConfig, version: int, servable: Servable, device: Device
    ) -> None:
        self.config, self.name, self.version = config, config.name, str(version)
        self._executable = servable.load()  # first, as no config can mend an export that cannot be served
        self.inputs, self.outputs = tensors.match(config_path, config, servable)
        self.batched = config.max_batch_size > 0
        self._run: Any = functools.partial(device.run, self._run_once)
        if self.batched:
            size = tensors.batch_size(config_path, servable, self.outputs)
            self._run = functools.partial(device.run, arrays.run_in_batches, self._run_once, size=size)
            if config.HasField("dynamic_batching"):
                options = config.dynamic_batching
                enough = max(options.preferred_batch_size, default=size)
                delay = options.max_queue_delay_microseconds / 1e6
                self._run = Batcher(self._run, config.max_batch_size, enough, delay).run

    def shape_of(self, tensor: Tensor) -> list[int]:
        return [-1] * self.batched + tensor.shape

    async def infer(self, given: Sequence[Input], wanted: Sequence[str]) -> list[tuple[Tensor, np.ndarray]]:
        """The outputs named in `wanted`, or all of them if it is empty."""
        outputs = {one.name: one for one in self.outputs}
        for name in wanted:
            if name not in outputs:
                raise InvalidArgument(f"The model '{self.name}' has no output '{name}', but {list(outputs)}.")
        if len(set(wanted)) < len(wanted):
            raise InvalidArgument(f"The request asks for the outputs {list(wanted)}. Ask for each once.")
        results = dict(zip(outputs, await self._run(self._arrays(given))))
        return [(outputs[name], results[name]) for name in wanted or outputs]

    def _run_once(self, inputs: Arrays) -> Arrays:
        results = self._executable(inputs)
        return [self._reshaped(results[one.position], one.shape) for one in self.outputs]

    def _reshaped(self, array: np.ndarray, shape: list[int]) -> np.ndarray:
        return array.reshape([*array.shape[: self.batched], *shape])

    def _arrays(self, given: Sequence[Input]) -> Arrays:
        """The request's inputs, in the executable's order."""
        names, by_name = [one.name for one in self.inputs], {one.name: one for one in given}
        if len(given) != len(names) or set(by_name) != set(names):
            raise InvalidArgument(
                f"The model '{self.name}' takes the inputs {names}, "
                f"and the request has {[one.name for one in given]}."
            )
        ordered = sorted(self.inputs, key=lambda one: one.position)
        made = [self._array(tensor, by_name[tensor.name]) for tensor in ordered]
        if self.batched and len({len(array) for array in made}) > 1:
            shapes = {one.name: one.shape for one in given}
            raise InvalidArgument(f"The inputs {shapes} differ in batch size. Give each the same.")
        return made

    def _array(self, tensor: Tensor, given: Input) -> np.ndarray:
        self._check(tensor, given)
        subject, count = f"The input '{given.name}' of shape {given.shape}", math.prod(given.shape)
        if isinstance(given.data, memoryview):
            if len(given.data) != (size := count * tensor.dtype.itemsize):
                raise InvalidArgument(f"{subject} needs {size} bytes, and has {len(given.data)}.")
            array = np.frombuffer(given.data, tensor.dtype)
        else:
            array = arrays.from_values(given.name, given.data, tensor.dtype)
            if array.size != count:
                raise InvalidArgument(f"{subject} needs {count} values, and has {array.size}.")
        return self._reshaped(array.reshape(given.shape), tensor.compiled_shape)

    def _check(self, tensor: Tensor, given: Input) -> None:
        subject, limit = f"The input '{given.name}'", self.config.max_batch_size
        if given.datatype != tensor.datatype:
            raise InvalidArgument(
                f"{subject} is {given.datatype}, and the model '{self.name}' takes {tensor.datatype}."
            )
        shape = self.shape_of(tensor)
        if len(given.shape) != len(shape) or given.shape[self.batched :] != tensor.shape:
            note = ", where -1 is the batch size" * self.batched
            raise InvalidArgument(
                f"{subject} has the shape {given.shape}, and the model '{self.name}' takes {shape}{note}."
            )
        if self.batched and not 1 <= given.shape[0] <= limit:
            raise InvalidArgument(
                f"{subject} is a batch of {given.shape[0]}, and the model '{self.name}' takes from 1 to "
                f"{limit}, its max_batch_size."
            )
