"""Plain words for the errors that PyTorch raises when forward does what a trace cannot."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Iterator

import torch
from torch import nn

from poptorch._compiler.tracer import Tracer
from poptorch._errors import BACK_END, INDEX_TYPE, WRONG_INDEX_TYPE, Error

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


@contextlib.contextmanager
def explained(tracer: Tracer) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if "`if tensor:`" not in error.message or not _raised_by_a_distribution(error):
            raise
        hint = "torch.distributions checks its arguments that way: pass it validate_args=False."
        plain = Error(f"{error.message} {hint}", error.type, error.location)
        raise plain.with_traceback(error.__traceback__) from None
    except RuntimeError as error:
        if re.search(WRONG_INDEX_TYPE, str(error)):
            raise Error(f"{error}. {INDEX_TYPE}", BACK_END, tracer.location) from error
        for fragment, explanation in EXPLANATIONS.items():
            if fragment in str(error):
                raise Error(explanation, BACK_END, tracer.location) from error
        raise


def _raised_by_a_distribution(error: Error) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals.get("__name__", "").startswith("torch.distributions") for frame, _ in frames)
