"""A traced model's memory and operations. docs/simulator/tensorflow.md gives the method."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from keras.optimizer_v1 import TFOptimizer

from ipusim.memory import Estimate, Usage
from ipusim.profiles.counts import Operation
from ipusim.schedules import Schedule
from ipusim_tensorflow import graphs
from ipusim_tensorflow.models.layout import Layout
from ipusim_tensorflow.models.tracing import Placed, Trace


class Estimator:
    def __init__(self, model: Any, trace: Trace, layout: Layout, schedule: Schedule) -> None:
        self._layout, self._schedule = layout, schedule
        self._forward = trace.forward()
        self._in_forward = {one.operation.name for one in self._forward}
        by_handle = {id(variable.handle): variable for variable in model.variables}
        captures = trace.function.graph.captures
        self._variables = {
            inner.name: by_handle[id(outer)] for outer, inner in captures if id(outer) in by_handle
        }
        self._trained = {id(one) for one in model.trainable_variables} if schedule.training else set()
        offloaded = layout.accumulation.offload_optimizer and (
            layout.pipelined or layout.accumulation_steps > 1
        )
        optimizer = model.optimizer.optimizer if isinstance(model.optimizer, TFOptimizer) else model.optimizer
        self._slots = len(optimizer.get_slot_names()) if schedule.training and not offloaded else 0

    def _weights_read(self) -> Iterator[tuple[Placed, list[Any]]]:
        """Each operation, with the variables that it is the first on its IPU to read."""
        seen: set[tuple[str, int]] = set()
        for placed in self._forward:
            stored = map(graphs.storage, placed.operation.inputs)
            handles = [one.op.inputs[0] if one.op.type == "ReadVariableOp" else one for one in stored]
            ipu = self._layout.stage_ipus[placed.stage]
            fresh = {(one.name, ipu) for one in handles if one.name in self._variables} - seen
            seen |= fresh
            yield placed, [self._variables[name] for name, _ in fresh]

    def operations(self) -> list[Operation]:
        return [
            Operation(
                placed.operation.type,
                placed.call.path,
                placed.stage,
                graphs.multiply_adds(placed.operation),
                graphs.result_bytes(placed.operation),
                sum(map(graphs.size, variables)),
            )
            for placed, variables in self._weights_read()
        ]

    def estimate(self, *, batch_scale: float = 1, recompute: bool = False) -> Estimate:
        ipus = [Usage() for _ in range(max(self._layout.stage_ipus) + 1)]
        for placed, variables in self._weights_read():
            usage = ipus[self._layout.stage_ipus[placed.stage]]
            trained = sum(graphs.size(one) for one in variables if id(one) in self._trained)
            usage.weights += sum(map(graphs.size, variables))
            usage.gradients += trained
            usage.optimizer_state += trained * self._slots
        for stage, ipu in enumerate(self._layout.stage_ipus):
            operations = [one.operation for one in self._forward if one.stage == stage]
            temporaries = int(graphs.peak_bytes(operations) * batch_scale)
            ipus[ipu].temporaries = max(ipus[ipu].temporaries, temporaries)
            if self._schedule.training:
                stash = self._stash(operations, stage, recompute or self._layout.configured.recompute)
                ipus[ipu].stashed_activations += int(stash * batch_scale)
        return Estimate(ipus)

    def _stash(self, operations: list[Any], stage: int, recompute: bool) -> int:
        own = {one.name for one in operations}
        inputs = [tensor for one in operations for tensor in one.inputs]
        entering = graphs.activations(one for one in inputs if one.op.name not in own)
        results = [tensor for one in operations for tensor in one.outputs]
        needed = graphs.activations(one for one in results if self._needed_later(one))
        inside = sum(size for name, size in needed.items() if name not in entering)
        in_flight = self._schedule.in_flight(stage)
        return in_flight * sum(entering.values()) + inside * (1 if recompute else in_flight)

    def _needed_later(self, tensor: Any) -> bool:
        """Whether the loss or the backward pass reads it."""
        readers = (one for one in tensor.consumers() if one.type not in graphs.NOT_COMPUTED)
        return any(one.name not in self._in_forward for one in readers)

    def alternatives(self, batch_size: int) -> Iterator[tuple[str, Estimate]]:
        if self._layout.pipelined:
            yield "recomputation, with IPUConfig's allow_recompute = True", self.estimate(recompute=True)
        size = batch_size // 2
        while size > 1 and not self.estimate(batch_scale=size / batch_size).fits:
            size //= 2
        if size:
            yield (
                f"a batch size of {size} instead of {batch_size}",
                self.estimate(batch_scale=size / batch_size),
            )
