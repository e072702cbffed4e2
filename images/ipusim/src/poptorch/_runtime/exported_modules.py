"""A model's modules as data: the names of their classes, and their plain attributes.

Unlike a pickle, restoring them imports nothing and calls no constructor.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch
from torch import nn

from poptorch._arguments import structures
from poptorch._compiler.blocks import _StartBlock

OF_EVERY_MODULE = vars(nn.Module()).keys() - {"training"}


def describe(model: nn.Module, weights: dict[str, torch.Tensor]) -> list[dict[str, Any]] | None:
    """Each module, the root first. None if any has something that data cannot hold."""
    modules = list(model.modules())
    positions = {id(module): position for position, module in enumerate(modules)}
    names = {id(tensor): name for name, tensor in weights.items()}
    described = []
    for module in modules:
        own = {name: one for name, one in vars(module).items() if name not in OF_EVERY_MODULE}
        tables = [one for name, one in vars(module).items() if name in OF_EVERY_MODULE and "hooks" in name]
        hooks = [hook for table in tables for hook in table.values()]
        if not (_is_plain(own) and all(isinstance(hook, _StartBlock) for hook in hooks)):
            return None
        described.append(
            {
                "class": [type(module).__module__, *type(module).__qualname__.split(".")],
                "attributes": structures.layout_of(own),
                "modules": {name: positions.get(id(one)) for name, one in module._modules.items()},
                "parameters": {name: names.get(id(one)) for name, one in module._parameters.items()},
                "buffers": {name: names.get(id(one)) for name, one in module._buffers.items()},
                "unsaved_buffers": sorted(module._non_persistent_buffers_set),
                "blocks": [vars(hook) for hook in hooks],
            }
        )
    return described


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.values())) and all(isinstance(key, (str, int)) for key in value)
    if isinstance(value, (tuple, list)):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def restore(described: list[dict[str, Any]] | None, weights: dict[str, torch.Tensor]) -> nn.Module:
    """The model, if this process has all its classes. Otherwise only its weights, with no forward."""
    classes = [_loaded_class(*entry["class"]) for entry in described or ()]
    if not described or not all(isinstance(one, type) and issubclass(one, nn.Module) for one in classes):
        return _holding(weights)
    modules: list[Any] = [object.__new__(kind) for kind in classes]
    for module, entry in zip(modules, described):
        vars(module).update(structures.build(entry["attributes"], iter(())))
        vars(module).update({name: one for name, one in vars(nn.Module()).items() if name != "training"})
        module._modules.update({k: None if at is None else modules[at] for k, at in entry["modules"].items()})
        module._parameters.update({name: weights.get(key) for name, key in entry["parameters"].items()})
        module._buffers.update({name: weights.get(key) for name, key in entry["buffers"].items()})
        module._non_persistent_buffers_set.update(entry["unsaved_buffers"])
        for block in entry["blocks"]:
            module.register_forward_pre_hook(_StartBlock(**block))
    return modules[0]


def _loaded_class(module: str, *path: str) -> Any:
    def member(owner: Any, name: str) -> Any:
        return getattr(owner, "__dict__", {}).get(name)

    return functools.reduce(member, path, sys.modules.get(module))


def _holding(weights: dict[str, torch.Tensor]) -> nn.Module:
    model = nn.Module()
    for name, tensor in weights.items():
        *path, leaf = name.split(".")
        module = model
        for part in path:
            if part not in module._modules:
                module.add_module(part, nn.Module())
            module = module._modules[part]
        if isinstance(tensor, nn.Parameter):
            module.register_parameter(leaf, tensor)
        else:
            module.register_buffer(leaf, tensor)
    return model
