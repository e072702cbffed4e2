"""How many connections one caller may hold to a web server or a gateway."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from podbay.services import open_files
from podbay.settings.config import config
from podbay.web import problems

log = logging.getLogger(__name__)

REPEAT_SECONDS = 60


class ConnectionLimit:
    """Counts each caller's open requests, streams and WebSockets. For one event loop."""

    def __init__(self, *, files_each: int) -> None:
        self._files_each = files_each
        self._open: Counter[str] = Counter()
        self._quiet_until = 0.0

    @property
    def most(self) -> int:
        """The setting, but never more than half of the process's open files."""
        return min(config().max_connections_per_user, open_files.limit() // 2 // self._files_each)

    @contextmanager
    def counted(self, caller: str) -> Iterator[None]:
        """Hold one of the caller's connections, or refuse it."""
        if self._open[caller] >= self.most:
            self._tell_operator(caller)
            raise problems.TooMany(
                "too_many_connections",
                f"You have {self.most} requests, streams and sockets open, which is the limit.",
                "Close some, and try again.",
            )
        self._open[caller] += 1
        try:
            yield
        finally:
            self._open[caller] -= 1
            if not self._open[caller]:
                del self._open[caller]

    def _tell_operator(self, caller: str) -> None:
        if time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + REPEAT_SECONDS
        if self.most < config().max_connections_per_user:
            why = f"half of the limit of {open_files.limit()} open files. {open_files.REMEDY}"
        else:
            why = "PODBAY_MAX_CONNECTIONS_PER_USER."
        log.warning("Connections of %s are refused: it has %d, which is %s", caller, self.most, why)
