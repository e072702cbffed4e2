"""Finds the Python that a model wants run in its backward pass. Only forward is compiled, so none is."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

import torch
from torch import nn

from poptorch._logging import advise, listed

# Their functions save memory or time, and have the gradient of their forward.
TRUSTED_LIBRARIES = ("torch", "transformers", "optimum", "torch_geometric")


def in_autograd_function() -> bool:
    """Unlike no_grad, one also turns forward-mode gradients off. Its forward is what is differentiated."""
    return not torch._C._is_fwd_grad_enabled()


def running_functions() -> Iterator[str]:
    """Names the backward of each of the user's autograd.Functions that is being applied."""
    frame = inspect.currentframe() if in_autograd_function() else None
    while frame:
        kind = frame.f_locals.get("cls") if frame.f_code.co_name == "apply" else None
        is_function = isinstance(kind, type) and issubclass(kind, torch.autograd.Function)
        if kind and is_function and kind.__module__.partition(".")[0] not in TRUSTED_LIBRARIES:
            yield f"{kind.__name__}.backward"
        frame = frame.f_back


def advise_of_skipped(model: nn.Module, met_in_forward: set[str]) -> None:
    skipped = sorted(met_in_forward)
    skipped += [f"the hook on {name}" for name, one in model.named_parameters() if one._backward_hooks]
    skipped += [
        f"the backward hook on {name or 'the model'}"
        for name, module in model.named_modules()
        if module._backward_hooks or getattr(module, "_backward_pre_hooks", None)
    ]
    if nn.modules.module._global_backward_hooks:
        skipped.append("the global backward hook")
    if skipped:
        advise(
            f"Training differentiates forward, and will not run {listed(skipped)}. To change a gradient, "
            "write it in forward: y + (new - y).detach() has the value of new and the gradient of y."
        )
