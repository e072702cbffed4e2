"""The arithmetic of each optimizer. In float32 it is PyTorch's, operation for operation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Settings = dict[str, Any]
# Each takes a weight, its gradient (which it may change), its state, the settings, and the step from 1.
Rule = Callable[[Tensor, Tensor, dict[str, Tensor], Settings, int], None]


def sgd(weight: Tensor, gradient: Tensor, state: dict[str, Tensor], settings: Settings, step: int) -> None:
    if settings["weight_decay"]:
        gradient.add_(weight, alpha=settings["weight_decay"])
    if settings["momentum"]:
        velocity = state["velocity"]
        velocity.mul_(settings["momentum"]).add_(gradient, alpha=1 - settings["dampening"] if step > 1 else 1)
        gradient = gradient.add_(velocity, alpha=settings["momentum"]) if settings["nesterov"] else velocity
    weight.add_(gradient, alpha=-settings["lr"])


def _moments(
    gradient: Tensor, state: dict[str, Tensor], settings: Settings, step: int
) -> tuple[Tensor, float]:
    """Update both moments. Returns the denominator of the step, and the first moment's correction."""
    first_decay, second_decay = settings["betas"]
    state["first_moment"].mul_(first_decay).add_(gradient, alpha=1 - first_decay)
    state["second_moment"].mul_(second_decay).addcmul_(gradient, gradient, value=1 - second_decay)
    denominator = torch.sqrt(state["second_moment"], out=gradient)
    if not settings.get("bias_correction", True):
        return denominator.add_(settings["eps"]), 1.0
    return denominator.div_(math.sqrt(1 - second_decay**step)).add_(settings["eps"]), 1 - first_decay**step


def adam(weight: Tensor, gradient: Tensor, state: dict[str, Tensor], settings: Settings, step: int) -> None:
    if settings["weight_decay"]:
        gradient.add_(weight, alpha=settings["weight_decay"])
    denominator, correction = _moments(gradient, state, settings, step)
    weight.addcdiv_(state["first_moment"], denominator, value=-settings["lr"] / correction)


def adamw(weight: Tensor, gradient: Tensor, state: dict[str, Tensor], settings: Settings, step: int) -> None:
    if settings["weight_decay"]:
        weight.mul_(1 - settings["lr"] * settings["weight_decay"])
    # The SDK's AdamW accepts bias_correction=False, and corrects all the same.
    denominator, correction = _moments(gradient, state, {**settings, "bias_correction": True}, step)
    weight.addcdiv_(state["first_moment"], denominator, value=-settings["lr"] / correction)


def lamb(weight: Tensor, gradient: Tensor, state: dict[str, Tensor], settings: Settings, step: int) -> None:
    denominator, correction = _moments(gradient, state, settings, step)
    update = (
        state["first_moment"].div(denominator).div_(correction).add_(weight, alpha=settings["weight_decay"])
    )
    weight_norm = min(float(weight.norm()), settings["max_weight_norm"])
    update_norm = float(update.norm())
    trust = weight_norm / update_norm if weight_norm and update_norm else 1.0
    weight.add_(update, alpha=-settings["lr"] * trust)


def rmsprop(
    weight: Tensor, gradient: Tensor, state: dict[str, Tensor], settings: Settings, step: int
) -> None:
    decay, rate, like_tensorflow = settings["alpha"], settings["lr"], settings["use_tf_variant"]
    if settings["weight_decay"]:
        gradient.add_(weight, alpha=settings["weight_decay"])
    if like_tensorflow and step == 1:
        state["second_moment"].fill_(1)
    variance = state["second_moment"].mul_(decay).addcmul_(gradient, gradient, value=1 - decay)
    if settings["centered"]:
        mean = state["first_moment"].mul_(decay).add_(gradient, alpha=1 - decay)
        variance = variance.addcmul(mean, mean, value=-1)
    denominator = (
        variance.add(settings["eps"]).sqrt_() if like_tensorflow else variance.sqrt().add_(settings["eps"])
    )
    if not settings["momentum"]:
        weight.addcdiv_(gradient, denominator, value=-rate)
        return
    velocity = state["velocity"].mul_(settings["momentum"])
    velocity.addcdiv_(gradient, denominator, value=rate if like_tensorflow else 1)
    weight.add_(velocity, alpha=-1 if like_tensorflow else -rate)


RULES: dict[str, Rule] = {"SGD": sgd, "Adam": adam, "AdamW": adamw, "LAMB": lamb, "RMSprop": rmsprop}
