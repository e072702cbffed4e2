"""PopTorch's log."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence

from poptorch._errors import require

LEVELS = {
    "TRACE": logging.DEBUG,
    "TRACE_ALL": logging.DEBUG,
    "DEBUG": logging.DEBUG,
    "DEBUG_IR": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERR": logging.ERROR,
    "OFF": logging.CRITICAL + 1,
}
NUMBERED_LEVELS = dict(enumerate(["TRACE", "DEBUG", "INFO", "WARN", "ERR"]))

logger = logging.getLogger("poptorch")


class _CurrentStderr(logging.Handler):
    """Notebooks and progress bars replace sys.stderr after this module is imported."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"[poptorch] [{record.levelname.lower()}] {record.getMessage()}", file=sys.stderr)


def setLogLevel(level: str | int) -> None:
    name = NUMBERED_LEVELS.get(level, "OFF") if isinstance(level, int) else str(level).upper()
    require(name in LEVELS, f"Unknown log level {level!r}. Use one of {', '.join(LEVELS)}.")
    logger.setLevel(LEVELS[name])


def advise(message: str) -> None:
    """The simulator's own advice. Sessions set the level to ERR, so only OFF hides it."""
    if logger.isEnabledFor(logging.ERROR):
        print(f"WARNING: ipusim: {message}", file=sys.stderr)


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


logger.addHandler(_CurrentStderr())
logger.propagate = False
logger.setLevel(LEVELS.get(os.environ.get("POPTORCH_LOG_LEVEL", "").upper(), logging.WARNING))
