"""Applies gradients to weights, by the equations of PopART's optimizers."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from popart._enums import AdamMode, WeightDecayMode
from popart._optimizers import Adam, Optimizer

Numbers = dict[str, float]


def clip(optimizer: Optimizer, gradients: dict[str, Tensor]) -> None:
    for group in optimizer._clipping:
        members = [
            one for name, one in gradients.items() if group.weightIds is None or name in group.weightIds
        ]
        norm = math.hypot(*(float(gradient.norm()) for gradient in members))
        for gradient in members if norm > group.maxNorm else ():
            gradient.mul_(group.maxNorm / norm)


def apply(optimizer: Optimizer, name: str, gradient: Tensor, tensors: dict[str, Tensor]) -> None:
    """Update one weight and its state, which `tensors` has by name. The gradient is used up."""
    numbers = {key: number for key, (number, _) in optimizer._values_of(name).items()}
    weight, state = tensors[name].data, [tensors[one] for one in optimizer._state_names(name)]
    if isinstance(optimizer, Adam):
        _adam(optimizer, weight, gradient, state, numbers)
    else:
        _sgd(weight, gradient, state, numbers)


def _sgd(weight: Tensor, gradient: Tensor, state: list[Tensor], numbers: Numbers) -> None:
    if numbers["weightDecay"]:
        gradient.add_(weight, alpha=numbers["weightDecay"])
    if not state:
        weight.add_(gradient, alpha=-numbers["learningRate"] * (1 - numbers["dampening"]))
        return
    velocity = state[0].mul_(numbers["momentum"]).add_(gradient, alpha=1 - numbers["dampening"])
    step = gradient.add_(velocity, alpha=numbers["momentum"]) if numbers["nesterov"] else velocity
    weight.add_(step, alpha=-numbers["learningRate"])


def _adam(optimizer: Adam, weight: Tensor, gradient: Tensor, state: list[Tensor], numbers: Numbers) -> None:
    first, second, steps = state
    beta1, beta2, decay, rate = (numbers[key] for key in ("beta1", "beta2", "weightDecay", "learningRate"))
    decoupled = optimizer._decay_mode == WeightDecayMode.Decay
    if decay and not decoupled:
        gradient.add_(weight, alpha=decay)
    first.lerp_(gradient, 1 - beta1)
    second.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
    count = float(steps.add_(1))
    corrected = optimizer._mode in (AdamMode.Adam, AdamMode.Lamb)
    first_share, second_share = (1 - beta1**count, 1 - beta2**count) if corrected else (1, 1)
    denominator = torch.sqrt(second, out=gradient).div_(math.sqrt(second_share)).add_(numbers["eps"])
    update = torch.div(first, denominator, out=gradient).div_(first_share)
    if decay and decoupled:
        update.add_(weight, alpha=decay)
    if optimizer._mode in (AdamMode.Lamb, AdamMode.LambNoBias):
        weight_norm, update_norm = min(float(weight.norm()), numbers["maxWeightNorm"]), float(update.norm())
        rate *= weight_norm / update_norm if weight_norm and update_norm else 1
    weight.add_(update, alpha=-rate)
