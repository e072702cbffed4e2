"""The device's side of a TrainingSession: its weights, gradients and optimizer state."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from popart._optimizers import Optimizer
from popart._tensors import GRADIENT
from popart._torch import updates
from popart._torch.operators import held
from popart._torch.program import Program


@dataclass(frozen=True)
class Plan:
    loss: str
    anchors: list[str]
    # For each trained weight, how many later batches pass before its update: some in a pipeline, else none.
    delays: dict[str, int]
    # Batch normalization's running statistics.
    statistics: set[str]
    # What the sum of an update's gradients is divided by.
    divisor: int


class Trainer:
    def __init__(self, program: Program, plan: Plan, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.tensors: dict[str, Tensor] = {}
        self._program, self._plan = program, plan
        self._differentiated = [
            name.removeprefix(GRADIENT) for name in plan.anchors if name.startswith(GRADIENT)
        ]
        self._halves: set[str] = set()
        self._sums: dict[str, Tensor] = {}
        self._waiting: dict[str, deque[Tensor]] = {name: deque() for name in plan.delays}
        self.seed(torch.Generator().seed())

    def seed(self, seed: int) -> None:
        self._random_state = torch.Generator().manual_seed(seed).get_state()

    def load(self, arrays: dict[str, Any]) -> None:
        with torch.inference_mode(False):
            self.tensors = {
                name: held(one).requires_grad_(name in self._plan.delays) for name, one in arrays.items()
            }
        self._halves = {name for name, array in arrays.items() if array.dtype.name == "float16"}

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """One run of the session. It has its own random numbers, and ends with the pipeline empty."""
        self._sums = {}  # an interrupted run may have left some
        with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self._random_state)
            try:
                yield
            finally:
                self._random_state = torch.get_rng_state()
                for name in self._waiting:
                    self._apply(name, leaving=0)

    def micro_batch(self, inputs: dict[str, Any], replica: int) -> list[Any]:
        """Run both passes, add to the gradients, and return the anchors."""
        plan, values = self._plan, {**self.tensors, **{name: held(array) for name, array in inputs.items()}}
        if replica:  # each replica has its own, which training never reads, and the host gets the first's
            values.update({name: values[name].clone() for name in plan.statistics})
        for name in inputs.keys() & self._differentiated:
            values[name].requires_grad_()
        self._program.run(values)
        wanted = {
            **{name: self.tensors[name] for name in plan.delays},
            **{name: values[name] for name in self._differentiated},
        }
        gradients = self._gradients(values[plan.loss], wanted)
        values.update({GRADIENT + name: gradients[name] for name in self._differentiated})
        anchors = [values[name].detach().numpy().copy() for name in plan.anchors]
        for name in plan.delays:
            self._sums[name] = (
                self._sums[name].add_(gradients[name]) if name in self._sums else gradients[name]
            )
        return anchors

    def _gradients(self, loss: Tensor, wanted: dict[str, Tensor]) -> dict[str, Tensor]:
        """Those of the scaled loss, each in memory of its own."""
        live = {name: one for name, one in wanted.items() if one.requires_grad and loss.requires_grad}
        scale = torch.full_like(loss, self.optimizer._values["lossScaling"][0])
        found = dict(
            zip(
                live, torch.autograd.grad(loss, list(live.values()), scale, allow_unused=True) if live else ()
            )
        )
        gradients, storages = {}, set()
        for name, tensor in wanted.items():
            gradient = torch.zeros_like(tensor) if found.get(name) is None else found[name].contiguous()
            shared = gradient.untyped_storage().data_ptr() in storages  # as for both terms of a sum
            storages.add(gradient.untyped_storage().data_ptr())
            gradients[name] = (
                gradient.half().float() if name in self._halves else gradient.clone() if shared else gradient
            )
        return gradients

    def update(self) -> None:
        """Use the gradients that have been summed since the last update."""
        gradients, self._sums = self._sums, {}
        divisor = self._plan.divisor * self.optimizer._values["lossScaling"][0]
        for gradient in gradients.values() if divisor != 1 else ():
            gradient.div_(divisor)
        updates.clip(self.optimizer, gradients)
        for name, gradient in gradients.items():
            self._waiting[name].append(gradient)
            self._apply(name, leaving=self._plan.delays[name])

    def _apply(self, name: str, *, leaving: int) -> None:
        while len(self._waiting[name]) > leaving:
            updates.apply(self.optimizer, name, self._waiting[name].popleft(), self.tensors)
            if name in self._halves:
                self.tensors[name].data.copy_(self.tensors[name].data.half())
