"""What the running thread is inside of."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

Value = TypeVar("Value")

in_strategy: ContextVar[bool] = ContextVar("in_strategy", default=False)
in_popdist_strategy: ContextVar[bool] = ContextVar("in_popdist_strategy", default=False)
stage: ContextVar[int | None] = ContextVar("stage", default=None)
# Of the model that is being traced.
replicas: ContextVar[int] = ContextVar("replicas", default=1)


@contextlib.contextmanager
def inside(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
