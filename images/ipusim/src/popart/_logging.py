"""getLogger, which programs call as they start."""

from __future__ import annotations

from popart._errors import Partial, popart_exception

LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERR", "ERROR", "CRITICAL", "OFF")


class Logger(Partial):
    def setLevel(self, level: str) -> None:
        """It has no effect, as the simulator keeps no compiler's log."""
        if level not in LEVELS:
            raise popart_exception(f"Unknown log level {level!r}. Use one of {', '.join(LEVELS)}.")


def getLogger(name: str = "all") -> Logger:
    return Logger()
