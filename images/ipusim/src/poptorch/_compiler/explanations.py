"""Plain words for the errors that PyTorch raises when forward does what a trace cannot."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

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
