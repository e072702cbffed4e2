"""The open JupyterLab and Notebook tabs: sends them the session's status, and has them save before a stop."""

import asyncio
import json
import time
from contextlib import suppress

from tornado.websocket import WebSocketClosedError, WebSocketHandler

from podbay_toolkit import control
from podbay_toolkit.server import installed_extensions
from podbay_toolkit.server.activity import Activity

SAVE_SECONDS = 5


class Tabs:
    """The tabs that have a socket open."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.stopping = False
        self._open: set[WebSocketHandler] = set()
        self._unsaved: set[WebSocketHandler] = set()
        self._all_saved = asyncio.Event()
        self._last_sent: control.Facts = {}

    @property
    def any_open(self) -> bool:
        """Whether there is one."""
        return bool(self._open)

    def status(self) -> control.Facts:
        """Give what a tab shows of the session: its deadlines, its limits and its warnings."""
        session, status = control.session(), control.status()
        idle_limit = status.get("idle_limit_seconds")
        usage = control.published("usage")
        last_active = max(self.activity.last_active, status.get("ready_at") or 0)
        return {
            "now": time.time(),
            "session_id": session.get("id"),
            "deadline": control.deadline() if status.get("ready_at") else None,
            "idle_deadline": round(last_active + idle_limit) if idle_limit else None,
            "idle_limit_seconds": idle_limit,
            "stopping": self.stopping,
            "end_reason": status.get("end_reason"),
            "out_of_memory_kills": usage.get("out_of_memory_kills", 0),
            "memory_limit_bytes": session.get("memory_limit_bytes"),
            "ipu_count": session.get("ipu_count"),
            "files_only": session.get("workload") == "files",
            "extensions": installed_extensions.usable(),
            "warnings": [
                *status.get("warnings", []),
                *control.published("open-files").get("warnings", []),
                *installed_extensions.warnings(),
            ],
        }

    def join(self, tab: WebSocketHandler) -> None:
        """Add a tab, and send it the status."""
        self._open.add(tab)
        _send(tab, self.status())

    def leave(self, tab: WebSocketHandler) -> None:
        """Drop a tab, so that no stop waits for it."""
        self._open.discard(tab)
        self.saved(tab)

    def saved(self, tab: WebSocketHandler) -> None:
        """Note that a tab has saved its documents."""
        self._unsaved.discard(tab)
        if self.stopping and not self._unsaved:
            self._all_saved.set()

    def broadcast_status(self) -> None:
        """Send the status to every tab, if more than its clock has changed."""
        if not self._open:
            return
        status = self.status()
        without_clock = status | {"now": None}
        if without_clock != self._last_sent:
            self._last_sent = without_clock
            for tab in self._open:
                _send(tab, status)

    async def save_all(self) -> None:
        """Have every tab save, and wait a few seconds at most until each has saved or gone."""
        self.stopping = True
        self._unsaved = set(self._open)
        self.broadcast_status()
        if self._unsaved:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_saved.wait(), SAVE_SECONDS)


def _send(tab: WebSocketHandler, status: control.Facts) -> None:
    with suppress(WebSocketClosedError):
        tab.write_message(json.dumps(status))
