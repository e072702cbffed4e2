"""One executable with its state on the device, and the loop of one call."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from poptorch._arguments.batching import Batching, Collector
from poptorch._compiler.executable import GRADIENT, UPDATED, Executable
from poptorch._compiler.graph import HALF, host_dtype
from poptorch._optimizers.config import OptimizerConfig
from poptorch._optimizers.device import DeviceOptimizer
from poptorch._runtime.program import LOSS, Program, Slots, as_held
from poptorch._runtime.weights import DeviceWeights
from poptorch.enums import OutputMode
from poptorch.options import Options


class Session:
    def __init__(
        self, model: nn.Module, executable: Executable, options: Options, optimizer: OptimizerConfig | None
    ) -> None:
        graph = executable.graph
        self.executable = executable
        self.batching = Batching.of(options)
        self.weights = DeviceWeights(model, graph, executable.trained, options.replication_factor)
        self.anchored: dict[str, torch.Tensor] = {}
        self.optimizer = None
        if optimizer:
            half = {name for name in executable.trained if graph.values[graph.state[name]].dtype == HALF}
            any_half = any(value.dtype == HALF for value in graph.values)
            self.optimizer = DeviceOptimizer(optimizer, options, half, set(graph.groups), any_half=any_half)
        seed = torch.initial_seed() if options.random_seed is None else options.random_seed
        seed = (seed + options.Distributed.processId) % 2**64  # each instance drops other units
        self.rng_state = torch.Generator().manual_seed(seed).get_state()
        self._options = options
        self._graph = graph
        self._written = graph.written_storages()
        untrained = (value for name, value in graph.state.items() if name not in executable.trained)
        self._written_buffers = self._written.intersection(untrained)
        self._anchors = {
            short: (executable.current_name(name), mode, period)
            for short, (name, mode, period) in options.anchored_tensors.items()
        }
        self._anchor_values = {name: executable.value_of(name) for name, _, _ in self._anchors.values()}
        self._program = Program(
            graph,
            graph.nodes,
            keep=[*graph.outputs, *self._anchor_values.values(), *self._written.intersection(graph.inputs)],
            loss=executable.loss,
            trap_non_finite=options.Precision.floating_point_exceptions,
        )

    def run(self, inputs: list[torch.Tensor], check_attached: Callable[[], None]) -> Any:
        options, graph = self._options, self._graph
        outputs = [self._collector(options.output_mode, options.output_return_period) for _ in graph.outputs]
        anchors = {
            short: (name, self._collector(mode, period))
            for short, (name, mode, period) in self._anchors.items()
        }
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(self.optimizer is not None),
            self._device_rng(),
        ):
            sent = {value: self._to_device(tensor, value) for tensor, value in zip(inputs, graph.inputs)}
            changed = {value: torch.empty_like(one) for value, one in sent.items() if value in self._written}
            self._loop(sent, changed, outputs, list(anchors.values()), check_attached)
        for tensor, value in zip(inputs, graph.inputs):
            if value in changed and not options.synthetic_data:
                with torch.inference_mode(tensor.is_inference()):
                    tensor.data.copy_(changed[value])
        self.anchored = {
            short: self._to_host(collector.result(), self._anchor_values[name])
            for short, (name, collector) in anchors.items()
        }
        results = (
            self._to_host(collector.result(), value) for collector, value in zip(outputs, graph.outputs)
        )
        return self.executable.outputs_from(results)

    def _loop(
        self,
        sent: dict[int, torch.Tensor],
        changed: dict[int, torch.Tensor],
        outputs: list[Collector],
        anchors: list[tuple[str, Collector]],
        check_attached: Callable[[], None],
    ) -> None:
        """Run every micro-batch. `changed` receives the inputs that forward changes in place."""
        optimizer, trained, batching = self.optimizer, self.weights.trained, self.batching
        per_update = batching.accumulation * batching.replicas
        replica_slots = [self._slots_of(replica) for replica in self.weights.replicas]
        pieces = {value: batching.split(tensor) for value, tensor in sent.items()}
        changed_pieces = {value: batching.split(tensor) for value, tensor in changed.items()}
        if optimizer:
            optimizer.discard_gradients(trained)  # an interrupted call may have left some
        for first in range(0, batching.runs, per_update):
            update = range(first, first + per_update)
            for run in update:
                check_attached()
                replica, piece = run % batching.replicas, batching.piece_of(run)
                slots = replica_slots[replica].copy()
                for name, groups in self._graph.groups.items():
                    slots[self._graph.state[name]] = slots[self._graph.state[name]][groups[replica]]
                for value in self._written_buffers:  # the next micro-batch gets the data, and no gradient
                    slots[value] = slots[value].detach()
                for value, split in pieces.items():
                    slots[value] = split[piece].clone() if value in changed else split[piece]
                self._program.run(slots)
                for value, split in changed_pieces.items():
                    split[piece].copy_(slots[value].detach())
                gradients = optimizer.backward(slots[LOSS], trained) if optimizer else {}
                for collector, value in zip(outputs, self._graph.outputs):
                    collector.add(run, slots[value])
                for name, collector in anchors:
                    if name.startswith(GRADIENT):
                        weight = name.removeprefix(GRADIENT)
                        collector.add(run, gradients.get(weight, torch.zeros_like(trained[weight])))
                    elif not name.startswith(UPDATED):
                        collector.add(run, slots[self._anchor_values[name]])
            if optimizer:
                optimizer.update(trained)
            for name, collector in anchors:
                for run in update if name.startswith(UPDATED) else ():
                    collector.add(run, trained[name.removeprefix(UPDATED)])

    def _slots_of(self, replica: dict[str, torch.Tensor]) -> Slots:
        slots = self._program.new_slots()
        for name, value in self._graph.state.items():
            slots[value] = replica[name]
        return slots

    def _collector(self, mode: OutputMode, period: int) -> Collector:
        if mode == OutputMode.Default:
            mode, period = self._options.output_mode, self._options.output_return_period
        if mode == OutputMode.Default:
            mode = OutputMode.Final if self.optimizer else OutputMode.All
        return Collector(self.batching, mode, period)

    def _to_device(self, tensor: torch.Tensor, value: int) -> torch.Tensor:
        dtype = self._graph.values[value].dtype
        if self._options.synthetic_data:
            # Random integers would be out of range as labels or indices.
            make = torch.randn if tensor.is_floating_point() else torch.zeros
            tensor = make(tensor.shape).to(host_dtype(dtype))
        return as_held(tensor, dtype, copy=tensor.is_inference())

    def _to_host(self, tensor: torch.Tensor, value: int) -> torch.Tensor:
        dtype = self._graph.values[value].dtype
        counted = dtype == "bool" and tensor.dtype != torch.bool  # by OutputMode.Sum
        result = tensor.to(torch.int32 if dtype == "int64" or counted else host_dtype(dtype))
        if self.optimizer:
            result.backward = _NoBackward()
        return result

    @contextlib.contextmanager
    def _device_rng(self) -> Iterator[None]:
        """The device has its own random numbers, and leaves the host's sequence alone."""
        host_state = torch.get_rng_state()
        torch.set_rng_state(self.rng_state)
        try:
            yield
        finally:
            self.rng_state = torch.get_rng_state()
            torch.set_rng_state(host_state)


class _NoBackward:
    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise RuntimeError(
            "backward() cannot be called on the output of a PopTorch model. A training model has already run "
            "the backward pass and the optimizer: remove backward(), step() and zero_grad()."
        )

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return dict, ()  # a saved output must load where there is no poptorch
