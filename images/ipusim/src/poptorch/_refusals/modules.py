"""The kinds of module that cannot be compiled at all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from poptorch._errors import Error


@dataclass(frozen=True)
class RefusedModule:
    # It is given the module, and whether that is the whole model.
    applies: Callable[[nn.Module, bool], bool]
    what: str
    remedy: str


def _is_torchscript(module: nn.Module, is_root: bool) -> bool:
    if not isinstance(module, torch.jit.ScriptModule):
        return False
    # Inside a Python model, one with no weights is traced like any function.
    has_weights = any(True for _ in (*module.parameters(), *module.buffers()))
    return has_weights or (is_root and isinstance(module.forward, torch.ScriptMethod))


def _is_lazy(module: nn.Module, is_root: bool) -> bool:
    return any(map(nn.parameter.is_lazy, (*module.parameters(recurse=False), *module.buffers(recurse=False))))


REFUSED_MODULES = (
    RefusedModule(
        _is_torchscript,
        "is TorchScript, which cannot be compiled",
        "Use the torch.nn.Module itself, without torch.jit.script or torch.jit.trace.",
    ),
    RefusedModule(
        lambda module, is_root: type(module).__module__.startswith("torch._dynamo"),
        "is already compiled, and PopTorch does not support torch.compile",
        "Leave that out: the wrapper compiles the model itself.",
    ),
    RefusedModule(
        _is_lazy,
        "has no shape yet, as it is lazy",
        "Call the model once on the CPU before wrapping it, or give the module its sizes.",
    ),
)


def check_modules(model: nn.Module) -> None:
    for name, module in model.named_modules():
        for refused in REFUSED_MODULES:
            if refused.applies(module, module is model):
                subject = f"The module {name}" if name else "The model"
                raise Error(f"{subject} {refused.what}. {refused.remedy}")
