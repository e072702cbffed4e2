"""The order in which a pipeline's stages work on micro-batches. A step is a place in it, not a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

GROUPED = "grouped"
INTERLEAVED = "interleaved"
SEQUENTIAL = "sequential"


@dataclass(frozen=True)
class Schedule:
    kind: str
    stages: int
    # Between two weight updates; in inference, in one call.
    micro_batches: int
    training: bool

    def _forward(self, stage: int, micro_batch: int) -> int:
        passes = 2 if self.training else 1
        period = {GROUPED: 1, INTERLEAVED: passes, SEQUENTIAL: passes * self.stages}[self.kind]
        return micro_batch * period + stage

    def _backward(self, stage: int, micro_batch: int) -> int:
        # A grouped step has room for both passes, so the last stage turns round within one.
        turn = self._forward(self.stages - 1, micro_batch) + (self.kind != GROUPED)
        return turn + self.stages - 1 - stage

    def work(self, stage: int) -> Iterator[tuple[int, str, int]]:
        """The step, pass ("F" or "B") and micro-batch of all that a stage does."""
        for micro_batch in range(self.micro_batches):
            yield self._forward(stage, micro_batch), "F", micro_batch
            if self.training:
                yield self._backward(stage, micro_batch), "B", micro_batch

    @property
    def steps(self) -> int:
        last = self.micro_batches - 1
        return 1 + (self._backward(0, last) if self.training else self._forward(self.stages - 1, last))

    @property
    def filled(self) -> float:
        """The share of a stage's places that have work."""
        passes = 2 if self.training and self.kind != GROUPED else 1
        return self.micro_batches * passes / self.steps

    def in_flight(self, stage: int) -> int:
        """How many micro-batches a stage holds between their forward and backward passes."""
        later = self.stages - 1 - stage
        return {GROUPED: 2 * later + 1, INTERLEAVED: later + 1, SEQUENTIAL: 1}[self.kind]
