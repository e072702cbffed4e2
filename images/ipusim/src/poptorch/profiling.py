"""poptorch.profiling: tracepoints for the System Analyser."""

from __future__ import annotations

import contextlib
from typing import TypeVar

Instrumented = TypeVar("Instrumented")

__all__ = ["Channel"]


class Channel:
    """A channel of tracepoints. They record nothing, as on an SDK that has no libpvti."""

    def __init__(self, name: str) -> None:
        self.name = name

    def instrument(self, obj: Instrumented, *methods: str) -> Instrumented:
        """Trace these methods of `obj`, which must exist."""
        for method in methods:
            getattr(obj, method)
        return obj

    def tracepoint(self, name: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()
