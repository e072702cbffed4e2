"""The open JupyterLab and Notebook tabs: keeps them told, and has them save before a stop."""

import asyncio
import json
import time
from contextlib import suppress

from tornado.websocket import WebSocketClosedError, WebSocketHandler

from podbay_toolkit import control
from podbay_toolkit.server.activity import Activity

SAVE_SECONDS = 5


class Tabs:
    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.stopping = False
        self._open: set[WebSocketHandler] = set()
        self._unsaved: set[WebSocketHandler] = set()
        self._all_saved = asyncio.Event()
        self._told: control.Facts = {}

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def status(self) -> control.Facts:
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
            "warnings": [*status.get("warnings", []), *control.published("open-files").get("warnings", [])],
        }

    def join(self, tab: WebSocketHandler) -> None:
        self._open.add(tab)
        _send(tab, self.status())

    def leave(self, tab: WebSocketHandler) -> None:
        self._open.discard(tab)
        self.saved(tab)

    def saved(self, tab: WebSocketHandler) -> None:
        self._unsaved.discard(tab)
        if self.stopping and not self._unsaved:
            self._all_saved.set()

    def tell_news(self) -> None:
        if self._open and (status := self.status()) | {"now": None} != self._told:
            self._told = status | {"now": None}
            for tab in self._open:
                _send(tab, status)

    async def save_all(self) -> None:
        """Returns once every tab has saved or gone, so at once if none is open."""
        self.stopping = True
        self._unsaved = set(self._open)
        self.tell_news()
        if self._unsaved:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_saved.wait(), SAVE_SECONDS)


def _send(tab: WebSocketHandler, status: control.Facts) -> None:
    with suppress(WebSocketClosedError):
        tab.write_message(json.dumps(status))
