"""Tells people in SSH terminals that the session will stop, as Lab tells those in a tab."""

import math

import psutil

from podbay_toolkit import control
from podbay_toolkit.server.terminals import Terminal

WARNING_MINUTES = (2, 15)
IDLE_WARNING_SECONDS = 300


class TerminalWarnings:
    """Gives each terminal each warning once."""

    def __init__(self) -> None:
        self._given: dict[psutil.Process, str] = {}

    def give(self, terminals: list[Terminal], status: control.Facts) -> None:
        """Show the warning that is due, if any. `status` is what tabs get."""
        given, self._given = self._given, {}
        if warning := _due(status):
            for terminal in terminals:
                if given.get(terminal.leader) != warning and terminal.is_remote():
                    terminal.show(f"Podbay: {warning}")
                self._given[terminal.leader] = warning


def _due(status: control.Facts) -> str:
    if status["stopping"]:
        return "This session is stopping. Its files are kept."
    seconds_left = (status["deadline"] or math.inf) - status["now"]
    idle_seconds_left = (status["idle_deadline"] or math.inf) - status["now"]
    if idle_seconds_left < min(IDLE_WARNING_SECONDS, (status["idle_limit_seconds"] or 0) / 2, seconds_left):
        return "This session is idle, and is about to stop. Press a key to keep it."
    for minutes in WARNING_MINUTES:
        if seconds_left <= minutes * 60:
            return (
                f"This session stops in under {minutes} minutes. Its files are kept. "
                "For more time, use Extend on its page, or podbay extend."
            )
    return ""
