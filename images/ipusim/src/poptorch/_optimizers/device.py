"""The optimizer on the device: it accumulates gradients, and updates the device's weights."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from poptorch._compiler.graph import HALF
from poptorch._errors import Error
from poptorch._optimizers.config import OptimizerConfig
from poptorch._optimizers.rounding import StochasticRounder, chunks, round_in_place
from poptorch._optimizers.update_rules import RULES
from poptorch._runtime import peers
from poptorch.enums import MeanReductionStrategy, ReductionType
from poptorch.options import Options

LARGEST_AUTOMATIC_SCALE = 2.0**15
CLEAN_UPDATES_TO_DOUBLE_SCALE = 100


class DeviceOptimizer:
    def __init__(
        self,
        config: OptimizerConfig,
        options: Options,
        half_weights: set[str],
        grouped_weights: set[str],
        *,
        any_half: bool,
    ) -> None:
        training = options.Training
        self.config = config
        self._half_weights = half_weights
        self._grouped_weights = grouped_weights
        self._half_sums = config.shared["accum_type"] == HALF
        mean = training.accumulation_and_replication_reduction_type == ReductionType.Mean
        self._divisor = training.gradient_accumulation * options.replication_factor if mean else 1
        self._instances = options.Distributed.numProcesses
        self._instance_divisor = self._instances if mean else 1
        strategy = training.mean_reduction_strategy
        running = self._half_sums if strategy is None else strategy == MeanReductionStrategy.Running
        self._running_mean = mean and running
        # With no rounding on the way, autograd can scale and sum the gradients itself, at no extra cost.
        self._by_autograd = not (any_half or self._half_sums or options.anchored_tensors)
        self._automatic = training.automatic_loss_scaling and any_half
        self._automatic_factor = 1.0
        self._clean_updates = 0
        popart = options._Popart.options
        self.is_random = popart.get("enableStochasticRounding", options.Precision.stochastic_rounding)
        self._round: Callable[[torch.Tensor], None] = (
            StochasticRounder() if self.is_random else round_in_place
        )
        self._state: dict[str, dict[str, torch.Tensor]] = {}
        self._steps: dict[str, int] = {}
        self._sums: dict[str, torch.Tensor] = {}
        self._summed = 0

    @property
    def _loss_scale(self) -> float:
        return self.config.shared["loss_scaling"] * self._automatic_factor

    def backward(self, loss: torch.Tensor, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Add a micro-batch's gradients to the totals. For anchors, also return them, still scaled."""
        if not loss.requires_grad:  # there is nothing to train
            return {}
        loss.backward(torch.full_like(loss, 1 / self._divisor if self._by_autograd else self._loss_scale))
        if self._by_autograd:
            return {}
        self._summed += 1
        gradients = {name: weight.grad for name, weight in weights.items() if weight.grad is not None}
        for name, gradient in gradients.items():
            weights[name].grad = None
            self._accumulate(name, gradient)
        return gradients

    def _accumulate(self, name: str, gradient: torch.Tensor) -> None:
        half = name in self._half_weights
        if name not in self._sums:
            self._sums[name] = gradient
            if half or self._half_sums:
                round_in_place(gradient)
            return
        for total, piece in zip(chunks(self._sums[name]), chunks(gradient)):
            if half:
                round_in_place(piece)
            if self._running_mean:
                total.lerp_(piece, 1 / self._summed)
            else:
                total.add_(piece)
            if self._half_sums:
                round_in_place(total)

    def discard_gradients(self, weights: dict[str, torch.Tensor]) -> None:
        self._sums, self._summed = {}, 0
        for weight in weights.values():
            weight.grad = None

    def update(self, weights: dict[str, torch.Tensor]) -> None:
        if self._by_autograd:
            gradients = {name: weight.grad for name, weight in weights.items() if weight.grad is not None}
            scale = 1.0
        else:
            gradients = self._sums
            scale = 1 / self._loss_scale / (1 if self._running_mean else self._divisor)
        self.discard_gradients(weights)
        if self._instances > 1 and gradients:
            if not self._steps:
                peers.check_same_start(weights.values(), self._instances)
            peers.sum_in_place(list(gradients.values()))
            scale /= self._instance_divisor
        if self._automatic and not self._adapt_scale(gradients):
            return
        limit = self.config.shared.get("max_grad_norm")
        if limit is not None and gradients:
            norm = scale * float(torch.stack([gradient.norm() for gradient in gradients.values()]).norm())
            scale *= min(limit / (norm + 1e-6), 1.0)
        for name, gradient in gradients.items():
            self._update_weight(name, weights[name].data, gradient, scale)

    def _adapt_scale(self, gradients: dict[str, torch.Tensor]) -> bool:
        finite = all(bool(gradient.isfinite().all()) for gradient in gradients.values())
        self._clean_updates = self._clean_updates + 1 if finite else 0
        if not finite:
            self._automatic_factor /= 2
        elif (
            self._clean_updates % CLEAN_UPDATES_TO_DOUBLE_SCALE == 0
            and self._loss_scale < LARGEST_AUTOMATIC_SCALE
        ):
            self._automatic_factor *= 2
        return finite

    def _update_weight(self, name: str, weight: torch.Tensor, gradient: torch.Tensor, scale: float) -> None:
        settings, types = self.config.settings(name), self.config.state_types(name)
        state = self._state.setdefault(name, {})
        for slot in types.keys() - state.keys():
            state[slot] = torch.zeros_like(weight)
        step = self._steps[name] = self._steps.get(name, 0) + 1
        tensors = [weight, gradient, *(state[slot] for slot in types)]
        parts: Iterable[Sequence[torch.Tensor]] = zip(*map(chunks, tensors))
        if self.config.kind == "LAMB":  # its trust ratio needs all of a replica's tensor at once
            parts = zip(*tensors) if name in self._grouped_weights else [tensors]
        for piece, slope, *slots in parts:
            if scale != 1:
                slope.mul_(scale)
            RULES[self.config.kind](piece, slope, dict(zip(types, slots)), settings, step)
            if name in self._half_weights:
                self._round(piece)
            for dtype, slot in zip(types.values(), slots):
                if dtype == HALF:
                    round_in_place(slot)

    def state(self) -> dict[str, Any]:
        return {
            name: {"step": self._steps[name], **{slot: tensor.clone() for slot, tensor in slots.items()}}
            for name, slots in self._state.items()
        }

    def initial_state(self, shapes: dict[str, list[int]]) -> dict[str, Any]:
        """The state of the weights that have had no update yet."""
        return {
            name: {"step": 0, **{slot: torch.zeros(shapes[name]) for slot in self.config.state_types(name)}}
            for name in self.config.names
            if name not in self._state
        }

    def load_state(self, saved: dict[str, Any], shapes: dict[str, list[int]]) -> None:
        saved = {name: slots for name, slots in saved.items() if slots["step"]}
        state = {
            name: {slot: tensor.float().clone() for slot, tensor in slots.items() if slot != "step"}
            for name, slots in saved.items()
        }
        for name, slots in state.items():
            if any(list(tensor.shape) != shapes.get(name) for tensor in slots.values()):
                raise Error(
                    f"The optimizer's saved state for {name} is from another model. Load a matching one."
                )
        self._state = state
        self._steps = {name: int(slots["step"]) for name, slots in saved.items()}
