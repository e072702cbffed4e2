"""Wording shared by the tools and the errors."""

from __future__ import annotations

import sys
from collections.abc import Sequence


def mib(size: float) -> str:
    return f"{size / 2**20:,.1f} MiB"


def size_of(size: int) -> str:
    if size < 2**10:
        return f"{size} B"
    return f"{size / 2**10:,.1f} KiB" if size < 2**20 else mib(size)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """Keep a name with line breaks or terminal escapes in it on one harmless line."""
    return "".join(character if character.isprintable() else "?" for character in text)


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows)]


def say(message: str) -> None:
    print(message, file=sys.stderr)


def warn(message: str) -> None:
    say(f"WARNING: ipusim: {message}")
