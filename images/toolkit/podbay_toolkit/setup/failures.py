"""Finds the lines that cannot be installed, so that they cost no other, and words the warnings."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.environment_files.requirements import Line

MAX_WARNINGS = 10
EXTRA = Path("the extra packages")  # stands for the file of the recipe's own lines

Failures = dict[Line, str]  # each with its cause


class GivenUp(Exception):
    """Trying fewer lines would not help."""


def bisect(wanted: list[Line], attempt: Callable[[list[Line]], str | None], done: list[Line]) -> Failures:
    """Halve what fails until the bad lines stand alone. `attempt` returns the cause of a failure.

    `done` grows, and is asked for again each time, so that a later line cannot undo an earlier one.
    """
    if (cause := attempt([*done, *wanted])) is None:
        done += wanted
        return {}
    if len(wanted) == 1:
        return {wanted[0]: cause}
    middle = len(wanted) // 2
    return bisect(wanted[:middle], attempt, done) | bisect(wanted[middle:], attempt, done)


def warnings_for(failed: Failures, installer: str, remedy: str) -> list[str]:
    """Name each bad line, its place and its cause."""
    warnings = []
    for line, cause in list(failed.items())[:MAX_WARNINGS]:
        shown = re.sub(r"(?<=://)[^/]*@", "", line.text)[:100]
        warnings.append(
            f"{installer} could not install {shown} ({places([line])}): {cause}. "
            f"The other lines were not affected. See the log; {remedy}."
        )
    if rest := list(failed)[MAX_WARNINGS:]:
        warnings.append(f"{places(rest)} could not be installed either. See the log.")
    return warnings


def places(lines: list[Line]) -> str:
    """Say where lines are, such as `requirements.txt, lines 1, 4`."""
    found = []
    for file in dict.fromkeys(line.file for line in lines):
        numbers = [str(line.number) for line in lines if line.file == file]
        shown = ", ".join(numbers[:50]) + (" and more" if numbers[50:] else "")
        place = f"{name_of(file)}, line{'s' if numbers[1:] else ''} {shown}"
        found.append(str(EXTRA) if file == EXTRA else place)
    return "; ".join(found)


def name_of(file: Path) -> str:
    return os.path.relpath(file, control.path("notebooks"))
