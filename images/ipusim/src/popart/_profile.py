"""An ONNX graph's memory and operations."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ipusim.memory import Estimate, Usage, live_bytes
from ipusim.profiles.counts import Operation
from ipusim.schedules import Schedule
from popart._placement import RECOMPUTED, Placement
from popart._tensors import TensorInfo

VIEWS = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout"})
# What the backward pass of an operation reads, where that is not its inputs.
NEEDS_RESULT = frozenset({"Relu", "Sigmoid", "Tanh", "Softmax", "LogSoftmax", "Exp", "Sqrt"})
NEEDS_NOTHING = VIEWS | {"Add", "Sub", "Sum", "Neg", "Concat", "Transpose", "ReduceSum", "ReduceMean", "Cast"}


@dataclass(frozen=True)
class Training:
    # For each trained weight, how many tensors of its size the optimizer keeps.
    moments: dict[str, int] = field(default_factory=dict)
    recompute: bool = False


class Counter:
    def __init__(self, graph: Any, infos: dict[str, TensorInfo], placement: Placement) -> None:
        self._infos, self._placement = infos, placement
        self._weights = {one.name for one in graph.initializer}
        self._weights.update(
            name for node in graph.node if node.op_type == "Constant" for name in node.output
        )
        self._storage: dict[str, str] = {}
        for node in graph.node:
            if node.op_type in VIEWS:
                self._storage[node.output[0]] = self._storage.get(node.input[0], node.input[0])
        self._recomputed = {
            name
            for node, own in zip(graph.node, placement.marks)
            if RECOMPUTED in own
            for name in node.output
        }
        self._nodes = [item for item in zip(graph.node, placement.stages) if item[0].op_type != "Constant"]
        # The weights that each node is the first on its IPU to read.
        self._first_read = []
        unread = {ipu: set(self._weights) for ipu in placement.stage_ipus}
        for node, stage in self._nodes:
            self._first_read.append(self._stored(node.input) & unread[placement.stage_ipus[stage]])
            unread[placement.stage_ipus[stage]] -= self._first_read[-1]

    def _stored(self, names: Iterable[str]) -> set[str]:
        return {self._storage.get(name, name) for name in names if name}

    def _size(self, *names: str) -> int:
        return sum(self._infos[name]._bytes for name in names if name in self._infos)

    def operations(self) -> list[Operation]:
        return [
            Operation(
                node.op_type,
                ".".join((node.name or node.op_type).strip("/").split("/")),
                stage,
                _multiply_adds(node, self._infos),
                self._size(*(name for name in node.output if name not in self._storage)),
                self._size(*read),
            )
            for (node, stage), read in zip(self._nodes, self._first_read)
        ]

    def estimate(self, schedule: Schedule, training: Training | None) -> Estimate:
        stage_ipus, moments = self._placement.stage_ipus, training.moments if training else {}
        usages = [Usage() for _ in range(max(stage_ipus) + 1)]
        uses = [self._stored([*node.input, *node.output]) - self._weights for node, _ in self._nodes]
        for (_, stage), read, alive in zip(self._nodes, self._first_read, live_bytes(uses, self._size)):
            usage = usages[stage_ipus[stage]]
            usage.weights += self._size(*read)
            usage.gradients += self._size(*read.intersection(moments))
            usage.optimizer_state += sum(self._size(name) * moments.get(name, 0) for name in read)
            usage.temporaries = max(usage.temporaries, alive)
        if training:
            for stage, ipu in enumerate(stage_ipus):
                usages[ipu].stashed_activations += self._stash(stage, schedule.in_flight(stage), training)
        return Estimate(usages)

    def _stash(self, stage: int, in_flight: int, training: Training) -> int:
        nodes = [node for node, own in self._nodes if own == stage]
        made = {name for node in nodes for name in node.output}
        entering = (
            self._stored(name for node in nodes for name in node.input if name not in made) - self._weights
        )
        needed = self._stored(
            name
            for node in nodes
            if node.op_type not in NEEDS_NOTHING
            for name in (node.output if node.op_type in NEEDS_RESULT else node.input)
        )
        inside = self._size(*(needed - entering - self._weights - self._recomputed))
        return in_flight * self._size(*entering) + inside * (1 if training.recompute else in_flight)


def _multiply_adds(node: Any, infos: dict[str, TensorInfo]) -> int:
    names = [*node.input[:2], node.output[0]]
    if node.op_type not in ("MatMul", "Gemm", "Conv", "ConvTranspose") or not all(n in infos for n in names):
        return 0
    left, right, result = (infos[name].shape() for name in names)
    if node.op_type == "MatMul":
        return math.prod(result) * left[-1]
    if node.op_type == "Gemm":
        return math.prod(left) * result[1]
    return math.prod(result if node.op_type == "Conv" else left) * math.prod(right[1:])
