"""A model's versions, which both servers keep in numbered folders."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from ipusim_serving.errors import LoadError, NotFound

Version = TypeVar("Version")


def number_of(text: str) -> int | None:
    """The version that `text` names, if the protocols' 64 bits can hold it."""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else None


def folders(model: Path) -> dict[int, Path]:
    """The numbered folders in `model`, oldest first."""
    found: dict[int, Path] = {}
    for path in sorted(model.iterdir()):
        if (number := number_of(path.name)) is not None and path.is_dir():
            if number in found:
                raise LoadError(f"{found[number]} and {path} are both version {number}. Remove one.")
            found[number] = path
    return dict(sorted(found.items()))


def choose(name: str, versions: Mapping[int, Version], asked: str | None) -> Version:
    """The version that a request asks for, or else the latest."""
    number = number_of(asked) if asked else max(versions)
    if number is None or number not in versions:
        served = ", ".join(map(str, versions))
        raise NotFound(f"The model '{name}' has no version {asked}. These are served: {served}.")
    return versions[number]
