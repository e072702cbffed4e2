"""The batch rule: how one call's inputs become micro-batches, and their results one output."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from poptorch._arguments.replica_groups import group_of_each
from poptorch._arguments.signature import SHORT_BATCH
from poptorch._arguments.structures import tensors_in
from poptorch._errors import Error
from poptorch.enums import OutputMode
from poptorch.options import Options


@dataclass(frozen=True)
class Batching:
    iterations: int
    accumulation: int
    replicas: int
    # The group of each replica. Those of a group get the same input.
    input_groups: list[int]

    @classmethod
    def of(cls, options: Options) -> Batching:
        replicas = options.replication_factor
        groups = group_of_each(replicas, options.input_group_type, options.input_group_size)
        return cls(options.device_iterations, options.Training.gradient_accumulation, replicas, groups)

    @property
    def runs(self) -> int:
        """How many times one call runs forward, on all replicas together."""
        return self.iterations * self.accumulation * self.replicas

    @property
    def _group_count(self) -> int:
        return self.input_groups[-1] + 1

    @property
    def pieces(self) -> int:
        """How many micro-batches one call takes."""
        return self.iterations * self.accumulation * self._group_count

    def piece_of(self, run: int) -> int:
        step, replica = divmod(run, self.replicas)
        return step * self._group_count + self.input_groups[replica]

    def spell_out(self, micro_batch: int) -> str:
        takers = "replicas" if self._group_count == self.replicas else "groups of replicas"
        return (
            f"micro-batch {micro_batch} × gradient accumulation {self.accumulation} × "
            f"{takers} {self._group_count} × device iterations {self.iterations} "
            f"= {micro_batch * self.pieces}"
        )

    def check(self, named: dict[str, Any], compiled_micro_batch: int | None) -> None:
        for name, value in named.items():
            for tensor in tensors_in(value):
                size = len(tensor) if tensor.dim() else 1
                if size % self.pieces:
                    micro_batch = compiled_micro_batch or max(size // self.pieces, 1)
                    raise AssertionError(
                        f"Invalid batch dimension: {name} has {size} samples "
                        "along dimension 0, which is not a "
                        f"multiple of {self.pieces}. One call takes, for "
                        f"example, {self.spell_out(micro_batch)} "
                        f"samples; poptorch.DataLoader makes such batches. {SHORT_BATCH}"
                    )

    def micro_shape(self, tensor: torch.Tensor) -> tuple[int, ...]:
        return (len(tensor) // self.pieces, *tensor.shape[1:]) if tensor.dim() else ()

    def split(self, tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (tensor,) if self.pieces == 1 else tensor.tensor_split(self.pieces)

    def check_period(self, mode: OutputMode, period: int) -> None:
        if mode == OutputMode.EveryN and self.iterations % period:
            raise Error(
                f"OutputMode.EveryN needs a period that divides deviceIterations ({self.iterations}), "
                f"and {period} does not."
            )


class Collector:
    """Keeps what an output mode returns of one tensor. Runs are laid out as [D, G, R]."""

    def __init__(self, batching: Batching, mode: OutputMode, period: int) -> None:
        self._batching = batching
        self._mode = mode
        self._period = period
        self._kept: list[torch.Tensor] = []

    def add(self, run: int, tensor: torch.Tensor) -> None:
        batching = self._batching
        if self._mode == OutputMode.Final and run < batching.runs - batching.replicas:
            return
        iteration = run // (batching.accumulation * batching.replicas)
        if self._mode == OutputMode.EveryN and (iteration + 1) % self._period:
            return
        if self._mode == OutputMode.Sum and run >= batching.replicas:
            replica = run % batching.replicas
            if self._kept[replica].dtype == torch.bool:  # adding bools would be an "or"
                self._kept[replica] = self._kept[replica].int()
            self._kept[replica].add_(tensor.detach())
        else:
            # A copy, because the result may be a view of a weight or a buffer that changes next.
            self._kept.append(tensor.detach().clone(memory_format=torch.contiguous_format))

    def result(self) -> torch.Tensor:
        if len(self._kept) == 1:
            return self._kept[0]
        return torch.cat(self._kept) if self._kept[0].dim() else torch.stack(self._kept)
