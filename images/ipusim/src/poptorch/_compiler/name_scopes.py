"""Name scopes, which prefix the names of tensors."""

from __future__ import annotations

from poptorch._compiler.traced import active
from poptorch._errors import require


def push_name_scope(name: str) -> None:
    if tracer := active():
        tracer.name_scopes.append(name)


def pop_name_scope() -> None:
    if tracer := active():
        del tracer.name_scopes[-1:]


class NameScope:
    """Puts `name` before the names of the tensors that are made inside it."""

    def __init__(self, name: str) -> None:
        require(isinstance(name, str), "A NameScope takes a string.")
        self.name = name

    def __enter__(self) -> None:
        push_name_scope(self.name)

    def __exit__(self, *exception: object) -> None:
        pop_name_scope()
