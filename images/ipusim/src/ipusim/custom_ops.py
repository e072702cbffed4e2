"""The Python equivalents that users give the simulator for their compiled custom operations."""

from __future__ import annotations

import functools
import os
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ipusim.errors import SimulatorError

Equivalent = Callable[..., Any]


class Identifier(NamedTuple):
    name: str
    domain: str
    version: int

    def __str__(self) -> str:
        return f"{self.name} (domain {self.domain}, version {self.version})"


_registered: dict[Identifier, Equivalent] = {}


def register(identifier: Identifier, function: Equivalent) -> Equivalent:
    _registered[identifier] = function
    return function


def registered(identifier: Identifier) -> Equivalent | None:
    """The user's equivalent, from the program itself or else from the file that IPUSIM_CUSTOM_OPS names."""
    if path := os.environ.get("IPUSIM_CUSTOM_OPS"):
        _run_once(path)
    return _registered.get(identifier)


@functools.cache
def _run_once(path: str) -> None:
    if not Path(path).is_file():
        raise SimulatorError(
            f"IPUSIM_CUSTOM_OPS names {path}, which is no file. Give a Python file's full path."
        )
    from_program = dict(_registered)
    runpy.run_path(path)
    _registered.update(from_program)
