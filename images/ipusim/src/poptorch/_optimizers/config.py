"""An optimizer's settings as the device has them: a copy, made at compilation and by setOptimizer."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from poptorch import optim
from poptorch._compiler.graph import dtype_name
from poptorch._errors import Error

# AdamW comes first because later versions of PyTorch derive it from Adam.
NATIVE = {
    torch.optim.AdamW: "AdamW",
    torch.optim.Adam: "Adam",
    torch.optim.SGD: "SGD",
    torch.optim.RMSprop: "RMSprop",
}
# These shape the compiled update, so no marking makes them variable.
STRUCTURAL = frozenset({"nesterov", "centered", "bias_correction", "use_tf_variant", "use_combined_accum"})


@dataclass
class OptimizerConfig:
    kind: str
    shared: dict[str, Any]
    groups: list[dict[str, Any]]
    # The names of each group's parameters.
    members: list[list[str]]
    variable: list[str]

    @classmethod
    def of(cls, optimizer: torch.optim.Optimizer, names: dict[int, str]) -> OptimizerConfig:
        """`names` gives the name of each of the model's parameters, by id."""
        kind = kind_of(optimizer)
        shared = {
            name: _plain(getattr(optimizer, name, default)) for name, default in optim._SHARED[kind].items()
        }
        groups = group_settings(optimizer, kind)
        if isinstance(optimizer, optim.Optimizer):
            variable = {
                name for name in (*shared, *groups[0]) if not optimizer.variable_attrs.isConstant(name)
            }
        else:
            # A plain optimizer does not record what it was given, so its defaults count as not given.
            defaults = optim._PER_GROUP[kind]
            variable = {
                "lr",
                *(name for group in groups for name in group if group[name] != _plain(defaults[name])),
            }
        members = [
            [names[id(one)] for one in group["params"] if id(one) in names and one.requires_grad]
            for group in optimizer.param_groups
        ]
        variable = {name for name in variable - STRUCTURAL if not name.endswith("accum_type")}
        return cls(kind, shared, groups, members, sorted(variable))

    @property
    def names(self) -> list[str]:
        return [name for group in self.members for name in group]

    def restricted_to(self, names: Container[str]) -> OptimizerConfig:
        return replace(self, members=[[name for name in group if name in names] for group in self.members])

    def constant_part(self) -> OptimizerConfig:
        def constants(settings: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in settings.items() if name not in self.variable}

        return replace(
            self, shared=constants(self.shared), groups=[constants(group) for group in self.groups]
        )

    def updated_to(self, new: OptimizerConfig) -> OptimizerConfig:
        if (new.kind, len(new.groups)) != (self.kind, len(self.groups)):
            raise Error(
                f"The model was compiled for {self.kind} with "
                f"{len(self.groups)} parameter group(s), and cannot "
                f"change to {new.kind} with {len(new.groups)}. Make a new training model."
            )
        for before, after in zip([self.shared, *self.groups], [new.shared, *new.groups]):
            for name in before:
                if before[name] != after[name] and name not in self.variable:
                    raise Error(
                        f"The optimizer's {name} is marked as constant, and "
                        f"was compiled in as {before[name]}: "
                        f"it cannot change to {after[name]}. Pass it to the constructor of a poptorch.optim "
                        f'optimizer, or call variable_attrs.markAsVariable("{name}"), before compiling.'
                    )
        return replace(self, shared=new.shared, groups=new.groups)

    @cached_property
    def _settings(self) -> dict[str, dict[str, Any]]:
        merged = [{**self.shared, **group} for group in self.groups]
        return {name: settings for settings, names in zip(merged, self.members) for name in names}

    def settings(self, parameter: str) -> dict[str, Any]:
        return self._settings[parameter]

    def state_types(self, parameter: str) -> dict[str, str]:
        """The type of each tensor of state that the update keeps for a parameter."""
        settings = self.settings(parameter)
        if self.kind == "SGD":
            return {"velocity": settings["velocity_accum_type"]} if settings["momentum"] else {}
        first = settings["first_order_momentum_accum_type"]
        types = {"second_moment": settings["second_order_momentum_accum_type"]}
        if settings.get("centered", True):
            types["first_moment"] = first
        if settings.get("momentum"):
            types["velocity"] = first
        return types

    @property
    def keeps_state(self) -> bool:
        return self.kind != "SGD" or any(group["momentum"] for group in self.groups)

    def stored_state_types(self, parameter: str) -> list[str]:
        """Those that take memory of their own: a combined velocity lives in the gradient's accumulator."""
        return [] if self.shared.get("use_combined_accum") else list(self.state_types(parameter).values())


def kind_of(optimizer: object) -> str:
    if isinstance(optimizer, optim.Optimizer):
        kind: str | None = optimizer._kind
    else:
        kind = next((name for base, name in NATIVE.items() if isinstance(optimizer, base)), None)
    if kind is None:
        raise Error(
            f"Unsupported optimizer type {type(optimizer).__name__}. "
            "The IPU runs SGD, Adam, AdamW, RMSprop and poptorch.optim.LAMB."
        )
    for switch in ("amsgrad", "maximize"):
        if any(group.get(switch) for group in optimizer.param_groups):  # type: ignore[attr-defined]
            raise Error(f"The IPU's optimizers do not support {switch}. Leave it out.")
    return kind


def group_settings(optimizer: torch.optim.Optimizer, kind: str) -> list[dict[str, Any]]:
    defaults = {
        name: optimizer.defaults.get(name, default) for name, default in optim._PER_GROUP[kind].items()
    }
    return [
        {
            name: _plain(default if group.get(name) is None else group[name])
            for name, default in defaults.items()
        }
        for group in optimizer.param_groups
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return dtype_name(value)
    if isinstance(value, (tuple, list)):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, bool) else float(value)
