"""ModelRunner: holds IPUs for an exported executable, and answers requests with it."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Union

import numpy as np

from ipusim import devices, memory, serving
from ipusim.errors import AcquireError, SimulatorError
from model_runtime._config import DeviceWaitConfig, DeviceWaitStrategy, ModelRunnerConfig
from model_runtime._memory import DataDesc, OutputFutureMemory, OutputMemoryView
from model_runtime._requests import Request, typed
from popef._files import open_export

Filename = Union[str, "os.PathLike[str]"]

# One for all runners, as a framework's random numbers belong to the whole process.
_running = threading.Lock()


class PopefPaths(list[Filename]):
    def __init__(self, paths: Filename | Sequence[Filename] = ()) -> None:
        super().__init__([paths] if isinstance(paths, (str, os.PathLike)) else paths)


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except SimulatorError as error:
        raise RuntimeError(str(error)) from None


class _Replica:
    """One copy of the model, on a device of its own."""

    def __init__(self, model: serving.Servable, waiting: DeviceWaitConfig) -> None:
        self._model, self._waiting, self._run = model, waiting, model.load()
        self.lease = self._attach()

    def _attach(self) -> devices.Lease:
        model, waiting = self._model, self._waiting
        patience = {
            DeviceWaitStrategy.NO_WAIT: 0,
            DeviceWaitStrategy.WAIT_WITH_TIMEOUT: waiting.timeout.total_seconds(),
            DeviceWaitStrategy.WAIT_FOREVER: math.inf,
        }[waiting.strategy]
        give_up = time.monotonic() + patience
        used = [usage.total for usage in model.memory.ipus] * model.replicas
        while True:
            try:
                return devices.acquire(model.ipus, model=f"the served model {model.name}", memory_bytes=used)
            except AcquireError as error:
                if not error.busy or time.monotonic() >= give_up:
                    raise
            time.sleep(max(waiting.sleepTime.total_seconds(), devices.POLL_SECONDS))

    def answer(self, request: Request, into: OutputMemoryView | None) -> dict[str, Any]:
        if not self.lease.held:  # gc-reset took the device
            with _running, _translated():
                self.lease = self.lease if self.lease.held else self._attach()
        with _running:
            results = request.answer(self._run)
        if into is None:
            return {name: array.reshape(-1).view(np.uint8).data for name, array in results.items()}
        for name, array in results.items():
            target = into.get(name)
            if not isinstance(target, np.ndarray) or (target.size, target.dtype) != (array.size, array.dtype):
                raise RuntimeError(f"The output {name} needs an array of {array.size} {array.dtype} values.")
            target[...] = array.reshape(target.shape)
        return into


class ModelRunner:
    """It holds its IPUs until it is deleted."""

    def __init__(
        self, popef_paths: Filename | Sequence[Filename], config: ModelRunnerConfig | None = None
    ) -> None:
        paths, config = PopefPaths(popef_paths), config or ModelRunnerConfig()
        if len(paths) != 1:
            raise RuntimeError(
                f"An export is one file with its weights, and {len(paths)} were given. Pass one."
            )
        if config.replication_factor < 1:
            raise RuntimeError(f"replication_factor must be at least 1, not {config.replication_factor}.")
        with _translated():
            self._model = open_export(paths[0])[0]
            self._config = dataclasses.replace(config, frozen_inputs=self._checked(config.frozen_inputs))
            memory.check(self._model.memory)
            self._replicas = self._attached_replicas()
        self._queue = ThreadPoolExecutor(1, "model-runner")

    def _attached_replicas(self) -> list[_Replica]:
        replicas: list[_Replica] = []
        with contextlib.ExitStack() as on_failure:
            for _ in range(self._config.replication_factor):
                replicas.append(_Replica(self._model, self._config.device_wait_config))
                on_failure.callback(replicas[-1].lease.release)
            on_failure.pop_all()
        return replicas

    def _checked(self, frozen: Mapping[str, Any]) -> dict[str, Any]:
        inputs = {tensor.name: tensor for tensor in self._model.inputs}
        for name, array in frozen.items():
            if name not in inputs or list(np.shape(array)) != inputs[name].shape:
                shapes = {tensor.name: tensor.shape for tensor in inputs.values()}
                raise RuntimeError(f"The frozen input {name} has not the name and shape of one of {shapes}.")
        return {name: typed(inputs[name], array) for name, array in frozen.items()}

    def getExecuteInputs(self) -> list[DataDesc]:
        return [DataDesc.of(one) for one in self._model.inputs if one.name not in self._config.frozen_inputs]

    def getExecuteOutputs(self) -> list[DataDesc]:
        return [DataDesc.of(one) for one in self._model.outputs]

    def _prepare(
        self, inputs: Mapping[str, Any], outputs: OutputMemoryView | int | None, replica_id: int
    ) -> tuple[_Replica, Request, OutputMemoryView | None]:
        if isinstance(outputs, int):  # the SDK has an overload without outputs
            return self._prepare(inputs, None, outputs)
        if replica_id not in range(len(self._replicas)):
            raise RuntimeError(
                f"There is no replica {replica_id}: replication_factor is {len(self._replicas)}."
            )
        return self._replicas[replica_id], Request(self._model, self._config, inputs), outputs

    def execute(
        self,
        input_data: Mapping[str, Any],
        output_data: OutputMemoryView | int | None = None,
        replica_id: int = 0,
    ) -> dict[str, Any]:
        """Run a request. The result has the bytes of each output, unless there are arrays to fill."""
        return _Replica.answer(*self._prepare(input_data, output_data, replica_id))

    def executeAsync(
        self,
        input_data: Mapping[str, Any],
        output_data: OutputMemoryView | int | None = None,
        replica_id: int = 0,
    ) -> OutputFutureMemory:
        """Queue a request. Its arrays must stay as they are until it is done."""
        prepared = self._prepare(input_data, output_data, replica_id)
        return OutputFutureMemory(self._queue.submit(_Replica.answer, *prepared))

    def __del__(self) -> None:
        for replica in getattr(self, "_replicas", ()):
            replica.lease.release()
