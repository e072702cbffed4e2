"""Graphcore ships its own build of Keras. The simulator wraps methods of the ordinary one."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Replace a function with `around`, which gets the original and then its arguments."""
    original = getattr(owner, name)

    # With the original's module name, AutoGraph leaves the wrapper alone too.
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    setattr(owner, name, wrapper)


@contextlib.contextmanager
def wrapped(owner: Any, name: str, around: Callable[..., Any]) -> Iterator[None]:
    own = vars(owner).get(name)
    wrap(owner, name, around)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)
