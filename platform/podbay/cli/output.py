"""Printing. Names come from users, so nothing is read as markup."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Annotated
from uuid import UUID

import typer
from pydantic import BaseModel
from rich.cells import cell_len, set_cell_size
from rich.console import Console

from workspaces.wording import duration

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_AGE_UNITS = {"d": 86400, "h": 3600, "m": 60}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Remove control characters, so that a sandbox's log cannot drive the terminal."""
    return _CONTROL.sub("", text)


def show(result: object, text: str, as_json: bool) -> None:
    """Print a command's result: as JSON for a program, or else as `text` for a person."""
    if as_json:
        print_json(result)
    else:
        print(printable(text))


def print_json(result: object) -> None:
    """Print a result as JSON, with times and ids as the API writes them."""
    print(json.dumps(result, indent=2, ensure_ascii=False, default=_as_the_api_writes))


def table(headings: list[str], rows: Iterable[Iterable[object]]) -> str:
    """Lay rows out in plain columns that are never cut, for people and for awk."""
    lines = [headings]
    for row in rows:
        lines.append(["-" if cell in (None, "") else str(cell) for cell in row])
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)


def warn(sentences: Iterable[str]) -> None:
    """Print warnings on standard error."""
    for sentence in sentences:
        errors.print(f"Warning: {printable(sentence)}", style="yellow")


def age(moment: datetime | None) -> str:
    """Write the time since `moment` as kubectl does: in the largest unit of which there are two."""
    if moment is None:
        return ""
    seconds = max(0, int((datetime.now(UTC) - moment).total_seconds()))
    for unit, length in _AGE_UNITS.items():
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def time_until(moment: datetime | None) -> str:
    """Write the time that is left until `moment`, or an empty string if there is no moment."""
    return duration((moment - datetime.now(UTC)).total_seconds()) if moment else ""


def timestamp(moment: datetime | None) -> str:
    """Write a moment in UTC, to the second."""
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if moment else ""


def _as_the_api_writes(value: object) -> object:
    match value:
        case BaseModel():
            return dict(value)
        case datetime():
            return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case date() | UUID():
            return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
