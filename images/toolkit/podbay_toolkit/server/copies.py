"""Counts the `podbay cp` commands in a session, so that one that was opened for them stops after the last."""

import time

from jupyter_server.base.handlers import APIHandler
from tornado import web

STOP_WITHIN_SECONDS = 30  # after which the client that was to stop the session is taken to have died


class Copies:
    """The copies that are under way."""

    def __init__(self) -> None:
        self._under_way: set[str] = set()
        self._was_opened_for_them = False
        self._closed_until = 0.0

    def join(self, copy: str) -> bool:
        """Count a copy in, unless the session is about to be stopped."""
        if time.monotonic() < self._closed_until:
            return False
        self._under_way.add(copy)
        return True

    def leave(self, copy: str, *, opened_session: bool, is_in_use: bool) -> bool:
        """Count a copy out, and say whether its client is to stop the session."""
        self._under_way.discard(copy)
        self._was_opened_for_them |= opened_session
        if self._under_way or is_in_use or not self._was_opened_for_them:
            return False
        self._closed_until = time.monotonic() + STOP_WITHIN_SECONDS
        return True


class CopyHandler(APIHandler):
    """Counts a copy in with PUT, and out with DELETE."""

    @web.authenticated
    def put(self, copy: str) -> None:
        is_stopping = self.settings["podbay_tabs"].stopping
        self.finish({"joined": not is_stopping and self.settings["podbay_copies"].join(copy)})

    @web.authenticated
    def delete(self, copy: str) -> None:
        has_work = self.kernel_manager.list_kernel_ids() or self.settings["terminal_manager"].terminals
        stop = self.settings["podbay_copies"].leave(
            copy,
            opened_session=self.get_argument("opened", "") == "true",
            is_in_use=bool(has_work) or self.settings["podbay_tabs"].any_open,
        )
        self.finish({"stop": stop})
