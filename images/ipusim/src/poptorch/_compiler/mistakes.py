"""Plain words for the errors that PyTorch raises when forward does what a trace cannot."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

from poptorch._compiler.tracer import Tracer
from poptorch._errors import BACK_END, Error
from poptorch._refusals.findings import finding_of

EXPLANATIONS = {
    "does not require grad and does not have a grad_fn": (
        "forward calls backward() or torch.autograd.grad(), but gradients cannot be taken inside forward. "
        "Return the loss: a training model runs the backward pass itself. anchorTensor reads gradients."
    ),
    "its data is not allocated yet": (
        "forward reads a tensor's memory, as torch.tensor([a, b]) does when a and b are tensors, but there "
        "is no data while it is compiled. Join tensors with torch.stack or torch.cat."
    ),
}


def check_not_scripted(model: nn.Module) -> None:
    for name, module in model.named_modules():
        if not isinstance(module, torch.jit.ScriptModule):
            continue
        # Inside a Python model, one with no weights is traced like any function.
        has_weights = any(True for _ in (*module.parameters(), *module.buffers()))
        if has_weights or (module is model and isinstance(model.forward, torch.ScriptMethod)):
            raise Error(
                f"{f'The module {name}' if name else 'The model'} is TorchScript, which cannot be compiled. "
                "Use the torch.nn.Module itself, without torch.jit.script or torch.jit.trace."
            )


def check_not_lazy(state: dict[str, torch.Tensor]) -> None:
    for name, tensor in state.items():
        if nn.parameter.is_lazy(tensor):
            raise Error(
                f"{name} has no shape yet, as its module is lazy. "
                "Call the model once on the CPU before wrapping it, or give the module its sizes."
            )


def check_not_torch_compiled(model: nn.Module) -> None:
    if any(type(module).__module__.startswith("torch._dynamo") for module in model.modules()):
        raise Error("PopTorch does not support torch.compile, as it compiles the model itself. Leave it out.")


@contextlib.contextmanager
def explained(tracer: Tracer) -> Iterator[None]:
    """Give the errors of a trace the user's line, and PyTorch's own a remedy too."""
    try:
        try:
            yield
        except RuntimeError as error:
            for fragment, explanation in EXPLANATIONS.items():
                if fragment in str(error):
                    raise Error(explanation, BACK_END).with_traceback(error.__traceback__) from error
            raise
    except Error as error:
        error.location = error.location or finding_of(error, tracer.location).location
        raise
