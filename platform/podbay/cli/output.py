"""Printing. Names come from users, so nothing is read as markup."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated

import typer
from rich.cells import cell_len
from rich.console import Console

from workspaces.wording import duration

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """A sandbox's log must not be able to drive the terminal."""
    return _CONTROL.sub("", text)


def show(result: object, sentence: str, as_json: bool) -> None:
    print(json.dumps(result, indent=2, ensure_ascii=False) if as_json else printable(sentence))


def table(headings: list[str], rows: Iterable[Iterable[object]]) -> str:
    """Plain columns that are never cut, for people and for awk."""
    lines = [headings, *(["-" if cell in (None, "") else str(cell) for cell in row] for row in rows)]
    widths = [max(cell_len(cell) for cell in column) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )


def warn(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        errors.print(f"Warning: {printable(sentence)}", style="yellow")


def age(moment: str) -> str:
    """In the largest unit of which there are two, as in 90s or 5h."""
    seconds = max(0, (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds())
    unit, length = next(each for each in _UNITS if seconds >= 2 * each[1] or each[0] == "s")
    return f"{int(seconds / length)}{unit}"


def time_until(moment: str) -> str:
    return duration((datetime.fromisoformat(moment) - datetime.now(UTC)).total_seconds())
