"""What to say when the device will not do all that the user's optimizer asks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from poptorch import optim
from poptorch._logging import advise, listed
from poptorch._optimizers.config import NATIVE, OptimizerConfig

UNSENT = "The optimizer's settings changed, but the IPU keeps the old ones until setOptimizer(optimizer)."
HOST_STATE = (
    "The optimizer has state from steps on the CPU, which the IPU does not use. To resume training, load the "
    "state_dict() of a poptorch.optim optimizer that ran on the IPU."
)
RESTARTED = (
    "A torch.optim optimizer loses its state, such as momentum, when its model is compiled again. "
    "Use the one from poptorch.optim, which keeps it."
)
UNSAVED = (
    "The state_dict() of a torch.optim optimizer lacks its state on the IPU, such as momentum, so training "
    "resumed from it starts that afresh. Use the one from poptorch.optim, which saves it."
)


class StateDictWithWarning:
    """Replaces a torch.optim optimizer's method, because nothing in its checkpoint shows the loss later."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer
        self._warned = False

    def __call__(self) -> dict[str, Any]:
        if not self._warned:
            self._warned = True
            advise(UNSAVED)
        return type(self._optimizer).state_dict(self._optimizer)


def of_subclass(optimizer: torch.optim.Optimizer) -> str | None:
    kind = type(optimizer)
    if kind in NATIVE or kind.__module__ == optim.__name__:
        return None
    return f"{kind.__name__} is a subclass of an optimizer. The IPU runs the built-in one, with its settings."


def of_group_settings(optimizer: torch.optim.Optimizer, config: OptimizerConfig) -> str | None:
    """Name the settings that a parameter group has, but that only the whole optimizer can have."""
    ignored = [
        name
        for name in config.shared
        if any(
            name in group and group[name] != getattr(optimizer, name, None)
            for group in optimizer.param_groups
        )
    ]
    if not ignored:
        return None
    return f"A parameter group's own {listed(ignored)} has no effect. Set it on the optimizer itself."


def of_unregistered(optimizer: torch.optim.Optimizer, model: nn.Module, names: dict[int, str]) -> str | None:
    given = {id(one): one for group in optimizer.param_groups for one in group["params"]}
    strays = [one for key, one in given.items() if key not in names and one.requires_grad]
    if not strays:
        return None
    paths = {id(one): path for path, one in _in_plain_containers(model)}
    described = [paths.get(id(one), f"one of shape {list(one.shape)}") for one in strays]
    missed = [name for name, one in model.named_parameters() if one.requires_grad and id(one) not in given]
    return (
        "The optimizer has parameters that are not the model's, and will not be trained: "
        + f"{listed(described)}. "
        + (f"It lacks the model's {listed(missed)}. " if missed else "")
        + "Register them as attributes or in an nn.ModuleList, and make the optimizer after replacing layers."
    )


def _in_plain_containers(model: nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    for prefix, module in model.named_modules():
        for attribute, value in vars(module).items():
            path = f"{prefix}.{attribute}".lstrip(".")
            if isinstance(value, torch.Tensor):
                yield path, value
            elif isinstance(value, (list, tuple, dict)):
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    if isinstance(item, nn.Module):
                        yield from item.named_parameters(f"{path}[{key!r}]")
                    elif isinstance(item, torch.Tensor):
                        yield f"{path}[{key!r}]", item


def of_other_members(compiled: OptimizerConfig, wanted: OptimizerConfig) -> str | None:
    if compiled.members == wanted.members:
        return None
    before, after = (
        {name: index for index, group in enumerate(config.members) for name in group}
        for config in (compiled, wanted)
    )
    changes = {
        "stay untrained": [name for name in after if name not in before],
        "are still trained": [name for name in before if name not in after],
        "stay in their first group": [name for name in after if before.get(name, after[name]) != after[name]],
    }
    found = "; ".join(f"these {effect}: {listed(names)}" for effect, names in changes.items() if names)
    if not found:
        return None
    return (
        f"Compiling fixed which parameters are trained, so {found}. "
        "Call destroy(), and the next call compiles again."
    )
