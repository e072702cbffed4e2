"""poptorch.optim: PyTorch's optimizers with the IPU's extra arguments, and LAMB."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch

from poptorch._errors import require
from poptorch._optimizers.update_rules import lamb

__all__ = ["LAMB", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "VariableAttributes"]

Params = Iterable[Any]

_COMMON = {"loss_scaling": 1.0, "accum_type": torch.float32}
_MOMENTS = {
    "first_order_momentum_accum_type": torch.float32,
    "second_order_momentum_accum_type": torch.float32,
}
# Attributes of a whole optimizer, with their defaults.
_SHARED: dict[str, dict[str, Any]] = {
    "SGD": {
        **_COMMON,
        "use_combined_accum": False,
        "velocity_accum_type": torch.float32,
        "max_grad_norm": None,
    },
    "Adam": {**_COMMON, **_MOMENTS, "max_grad_norm": None},
    "AdamW": {**_COMMON, **_MOMENTS, "max_grad_norm": None, "bias_correction": True},
    "LAMB": {**_COMMON, **_MOMENTS, "bias_correction": True},
    "RMSprop": {**_COMMON, **_MOMENTS, "use_tf_variant": False},
}
_ADAM = {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8}
# Attributes of each parameter group, with their defaults.
_PER_GROUP: dict[str, dict[str, Any]] = {
    "SGD": {
        "lr": None,
        "momentum": 0,
        "dampening": 0,
        "weight_decay": 0,
        "nesterov": False,
        "velocity_scaling": 1.0,
    },
    "Adam": {**_ADAM, "weight_decay": 0},
    "AdamW": {**_ADAM, "weight_decay": 1e-2},
    "LAMB": {**_ADAM, "weight_decay": 1e-2, "max_weight_norm": 65500.0},
    "RMSprop": {"lr": 1e-2, "alpha": 0.99, "eps": 1e-8, "weight_decay": 0, "momentum": 0, "centered": False},
}
# PyTorch's own switches: the first two are refused when a model is wrapped, and the rest choose CPU kernels.
_PASSED_ON = ("amsgrad", "maximize", "foreach", "capturable", "differentiable", "fused")


class VariableAttributes:
    """Which attributes may change after compilation. The rest are compiled in as constants."""

    def __init__(self, variable: Iterable[str], allowed: Iterable[str]) -> None:
        self._variable = set(variable)
        self._allowed = set(allowed)

    def isConstant(self, attr: str) -> bool:
        return attr not in self._variable

    def markAsConstant(self, attr: str) -> None:
        self._variable.discard(self._known(attr))

    def markAsVariable(self, attr: str) -> None:
        self._variable.add(self._known(attr))

    def _known(self, attr: str) -> str:
        require(
            attr in self._allowed, f"Unknown attribute {attr!r}. Known: {', '.join(sorted(self._allowed))}."
        )
        return attr


class Optimizer(torch.optim.Optimizer):
    """The base of PopTorch's optimizers. An argument left as None takes its default.

    Such an attribute is compiled in as a constant, unless it is the learning rate.
    """

    _kind: str
    # The state on the device of the last model that was compiled with this optimizer.
    _device_state: Any = None
    # State from a checkpoint that has not reached the device yet.
    _held_state: Any = None

    def _initialise(self, base: Any, params: Params, arguments: dict[str, Any]) -> None:
        shared, per_group = _SHARED[self._kind], _PER_GROUP[self._kind]
        given = {name: arguments[name] for name in (*shared, *per_group) if arguments[name] is not None}
        for name, value in given.items():
            if name.endswith("accum_type"):
                require(
                    value in (torch.float16, torch.float32), f"{name} must be torch.float16 or torch.float32."
                )
        require(given.get("loss_scaling", 1) > 0, "loss_scaling must be positive.")
        defaults = {name: given.get(name, default) for name, default in per_group.items()}
        if base is torch.optim.Optimizer:
            torch.optim.Optimizer.__init__(self, params, defaults)
        else:
            accepted = inspect.signature(base).parameters
            offered = {**defaults, **{name: arguments.get(name) for name in _PASSED_ON}}
            keywords = {
                name: value for name, value in offered.items() if name in accepted and value is not None
            }
            base.__init__(self, params, **keywords)
        for target in (self.defaults, *self.param_groups):
            for name, value in defaults.items():
                target.setdefault(name, value)
        for name, default in shared.items():
            setattr(self, name, given.get(name, default))
        self.variable_attrs = VariableAttributes(["lr", *given], [*shared, *per_group])

    def _ipu_state(self) -> Any:
        if self._held_state is None and self._device_state:
            device = self._device_state.device
            return {**device.initial_state(self._device_state.shapes), **device.state()}
        return self._held_state

    def state_dict(self) -> dict[str, Any]:
        shared = {name: getattr(self, name) for name in _SHARED[self._kind]}
        numbers = {name: value for name, value in shared.items() if not isinstance(value, torch.dtype)}
        return {**super().state_dict(), "ipu_state": self._ipu_state(), "ipu_param": numbers}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "ipu_state" not in state_dict or "ipu_param" not in state_dict:
            raise RuntimeError(
                "This state has no ipu_state and ipu_param, so it is not a PopTorch optimizer's. "
                "Load the state_dict() of a poptorch.optim optimizer."
            )
        super().load_state_dict({key: state_dict[key] for key in ("state", "param_groups")})
        self._held_state = state_dict["ipu_state"] or {}  # one saved before training clears the state
        for name, value in (state_dict["ipu_param"] or {}).items():
            if name in _SHARED[self._kind]:
                setattr(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in (*_SHARED[self._kind], "variable_attrs")}
        return {**super().__getstate__(), **own, "_held_state": self._ipu_state()}


class SGD(Optimizer, torch.optim.SGD):
    _kind = "SGD"

    def __init__(
        self,
        params: Params,
        lr: float,
        momentum: float | None = None,
        dampening: float | None = None,
        weight_decay: float | None = None,
        nesterov: bool | None = None,
        maximize: bool | None = None,
        foreach: bool | None = None,
        differentiable: bool | None = None,
        loss_scaling: float | None = None,
        velocity_scaling: float | None = None,
        use_combined_accum: bool | None = None,
        accum_type: torch.dtype | None = None,
        velocity_accum_type: torch.dtype | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        self._initialise(torch.optim.SGD, params, locals())


class Adam(Optimizer, torch.optim.Adam):
    _kind = "Adam"

    def __init__(
        self,
        params: Params,
        lr: float | None = None,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
        amsgrad: bool | None = None,
        *,
        foreach: bool | None = None,
        maximize: bool | None = None,
        capturable: bool | None = None,
        differentiable: bool | None = None,
        fused: bool | None = None,
        loss_scaling: float | None = None,
        accum_type: torch.dtype | None = None,
        first_order_momentum_accum_type: torch.dtype | None = None,
        second_order_momentum_accum_type: torch.dtype | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        self._initialise(torch.optim.Adam, params, locals())


class AdamW(Optimizer, torch.optim.AdamW):
    _kind = "AdamW"

    def __init__(
        self,
        params: Params,
        lr: float | None = None,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
        amsgrad: bool | None = None,
        *,
        foreach: bool | None = None,
        maximize: bool | None = None,
        capturable: bool | None = None,
        differentiable: bool | None = None,
        fused: bool | None = None,
        loss_scaling: float | None = None,
        bias_correction: bool | None = None,
        accum_type: torch.dtype | None = None,
        first_order_momentum_accum_type: torch.dtype | None = None,
        second_order_momentum_accum_type: torch.dtype | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        self._initialise(torch.optim.AdamW, params, locals())


class RMSprop(Optimizer, torch.optim.RMSprop):
    _kind = "RMSprop"

    def __init__(
        self,
        params: Params,
        lr: float | None = None,
        alpha: float | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
        momentum: float | None = None,
        centered: bool | None = None,
        foreach: bool | None = None,
        maximize: bool | None = None,
        differentiable: bool | None = None,
        loss_scaling: float | None = None,
        accum_type: torch.dtype | None = None,
        first_order_momentum_accum_type: torch.dtype | None = None,
        second_order_momentum_accum_type: torch.dtype | None = None,
        use_tf_variant: bool | None = None,
    ) -> None:
        self._initialise(torch.optim.RMSprop, params, locals())


class LAMB(Optimizer):
    """Layer-wise adaptive moments (You et al., 2020). A max_weight_norm of 0 turns the adaptation off."""

    _kind = "LAMB"

    def __init__(
        self,
        params: Params,
        lr: float | None = None,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
        bias_correction: bool | None = None,
        loss_scaling: float | None = None,
        max_weight_norm: float | None = None,
        accum_type: torch.dtype | None = None,
        first_order_momentum_accum_type: torch.dtype | None = None,
        second_order_momentum_accum_type: torch.dtype | None = None,
    ) -> None:
        self._initialise(torch.optim.Optimizer, params, locals())

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """One update on the CPU. A training model never calls this."""
        loss = closure() if closure else None
        for group in self.param_groups:
            settings = {**group, "bias_correction": self.bias_correction}
            for weight in (one for one in group["params"] if one.grad is not None):
                state = self.state[weight]
                for slot in {"first_moment", "second_moment"} - state.keys():
                    state[slot] = torch.zeros_like(weight)
                state["step"] = state.get("step", 0) + 1
                lamb(weight.data, weight.grad.clone(), state, settings, state["step"])
        return loss
