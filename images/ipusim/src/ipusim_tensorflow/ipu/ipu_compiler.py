"""Makes a function into one computation of a session's graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.sessions import compiler, computations

__all__ = ["compile"]
__getattr__ = other_names(__name__)


def compile(computation: Callable[..., Any], inputs: Sequence[Any] | None = None) -> Any:
    """Build `computation(*inputs)` for the IPUs.

    Gives a list of the tensors that it returned, or their structure if they are nested, or an operation if
    there are none. Fetching any of them runs the operations that it returned too.
    """
    computations.require_graph("ipu_compiler.compile")
    if not isinstance(inputs, (list, tuple, type(None))):
        raise TypeError(f"inputs must be a list of the computation's arguments, not {inputs!r}.")
    return compiler.compile(computation, inputs or [], getattr(computation, "__name__", "computation"))
