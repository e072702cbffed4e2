"""What is known of a compiled model, in terms that fit every framework."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ipusim.memory import Estimate
from ipusim.schedules import Schedule

MOST_LAYERS = 48


@dataclass(frozen=True)
class Operation:
    """One operation of the forward pass. `layer` is a dotted path."""

    kind: str
    layer: str
    stage: int
    multiply_adds: int = 0
    result_bytes: int = 0
    # Of the weights that it is the first on its IPU to read.
    weight_bytes: int = 0


@dataclass(frozen=True)
class Transfer:
    """A tensor that crosses between the host and the IPUs `count` times in a call."""

    name: str
    to_ipu: bool
    shape: list[int]
    dtype: str
    size: int
    count: int


@dataclass
class Totals:
    kinds: Counter[str] = field(default_factory=Counter)
    multiply_adds: int = 0
    result_bytes: int = 0
    weight_bytes: int = 0

    @property
    def operations(self) -> int:
        return sum(self.kinds.values())

    def add(self, operation: Operation) -> None:
        self.kinds[operation.kind] += 1
        self.multiply_adds += operation.multiply_adds
        self.result_bytes += operation.result_bytes
        self.weight_bytes += operation.weight_bytes


@dataclass
class Profile:
    model: str
    framework: str
    replicas: int
    # How a call's samples are made up, in words.
    batching: str
    memory: Estimate
    stage_ipus: list[int]
    schedule: Schedule
    operations: list[Operation]
    transfers: list[Transfer]
    # For a model that does not fit: the changes with which it would.
    remedies: list[str] = field(default_factory=list)

    def by_stage(self) -> list[Totals]:
        totals = [Totals() for _ in self.stage_ipus]
        for operation in self.operations:
            totals[operation.stage].add(operation)
        return totals

    def by_layer(self) -> dict[tuple[str, int], Totals]:
        """By layer and IPU, with paths cut to the greatest depth that keeps the list short."""
        deepest = max((one.layer.count(".") + 1 for one in self.operations), default=1)
        for depth in range(deepest, 0, -1):
            totals: dict[tuple[str, int], Totals] = {}
            for one in self.operations:
                layer = ".".join(one.layer.split(".")[:depth])
                totals.setdefault((layer, self.stage_ipus[one.stage]), Totals()).add(one)
            if len(totals) <= MOST_LAYERS:
                break
        return totals
