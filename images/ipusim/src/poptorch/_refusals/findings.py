"""The one path of every refusal and doubt: raised or printed as it is met, or else collected."""

from __future__ import annotations

import contextlib
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from poptorch._errors import BACK_END, Error, translated
from poptorch._logging import advise

SIMULATOR = f"{Path(__file__).parents[2]}/"
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@dataclass(frozen=True)
class Finding:
    """Something that the SDK refuses, or may refuse if it is not `certain`."""

    message: str
    certain: bool
    # The part of the model, such as "the module encoder.0". Empty if it concerns the whole.
    part: str
    # The user's own line. The file is empty if there is none.
    file: str
    line: int

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def location(self) -> str:
        where = ", at ".join(filter(None, [self.part, self.file and f"{self.file}, line {self.line}"]))
        return f"{where}: {self.code}" if self.code else where


_collections: list[list[Finding]] = []


@contextlib.contextmanager
def collected() -> Iterator[list[Finding]]:
    """Gather findings in a list, and let compiling go on. What is compiled so must not be run."""
    _collections.append([])
    try:
        yield _collections[-1]
    finally:
        _collections.pop()


def collecting() -> bool:
    return bool(_collections)


def reject(message: str, part: str = "", kind: str = BACK_END) -> None:
    """Refuse what the SDK is known to refuse. This returns only while findings are collected."""
    finding = Finding(message, True, part, *_users_line())
    if not _collections:
        raise Error(message, kind, finding.location)
    _keep(finding)


def doubt(message: str, part: str = "") -> None:
    """Warn of what runs here, and may not on the SDK."""
    finding = Finding(message, False, part, *_users_line())
    if _collections:
        _keep(finding)
    else:
        advise(f"{message} Met in {finding.location}" if finding.location else message)


@contextlib.contextmanager
def rejecting() -> Iterator[None]:
    """Send an Error of the block along the path, so that a collection goes on after it."""
    try:
        with translated():
            yield
    except Error as error:
        if not _collections:
            raise
        _keep(finding_of(error))


def finding_of(error: Error, part: str = "") -> Finding:
    """The finding for an Error that was raised, at the user's line in its traceback."""
    return Finding(error.message, True, part, *_users_line(error))


def _keep(finding: Finding) -> None:
    if finding not in _collections[-1]:
        _collections[-1].append(finding)


def _users_line(error: Error | None = None) -> tuple[str, int]:
    """The innermost line that is not of the simulator, of Python, or of an installed library."""
    raised = reversed(list(traceback.walk_tb(error.__traceback__))) if error else ()
    for frame, line in (*raised, *traceback.walk_stack(sys._getframe())):
        file = frame.f_code.co_filename
        installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
        if not (installed or file.startswith((SIMULATOR, STANDARD_LIBRARY, "<frozen"))):
            return file, line
    return "", 0
