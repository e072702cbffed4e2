"""Finds or opens the session in which `podbay cp` works. Several copies may share one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

import httpx

from podbay.cli.client import Client, Json, may_use_proxy
from podbay.cli.output import printable
from workspaces.errors import Conflict

REOPEN_SECONDS = 60
PAUSE_SECONDS = 0.5


def running_session(workspace: Json) -> Json | None:
    sessions = filter(None, (workspace["session"], workspace["files_session"]))
    return next((session for session in sessions if session["state"] == "running"), None)


@contextmanager
def session_for_copy(client: Client, workspace: Json) -> Iterator[Json]:
    """A running session. One that was opened for copies is stopped by the last of them to end."""
    path, limit = f"/workspaces/{workspace['id']}", time.monotonic() + REOPEN_SECONDS
    while True:
        known = workspace["files_session"] or {}
        if not (session := running_session(workspace)):
            workspace = client.call("POST", f"{path}/open-files")
            # It has no session for its files if it was starting anyway.
            session = workspace["files_session"] or workspace["session"]
        place = _Place(client, session, is_opener=session["files_only"] and session["id"] != known.get("id"))
        try:
            if place.take():
                yield place.session
                return
        finally:
            place.leave()
        # Another copy has just ended, and is stopping the session that this one found.
        if time.monotonic() > limit:
            raise _not_open(place.session)
        time.sleep(PAUSE_SECONDS)
        workspace = client.call("GET", path)


class _Place:
    """One copy's place in a session."""

    def __init__(self, client: Client, session: Json, *, is_opener: bool) -> None:
        self.client, self.session, self.is_opener = client, session, is_opener
        self._id = uuid4().hex

    def take(self) -> bool:
        """Wait until the session runs, and join it. False if it is being stopped."""
        if self.session["state"] != "running":
            news = (data for name, data in self.client.events(self.session["id"]) if name == "session")
            started = (each for each in news if each["state"] not in ("queued", "starting"))
            self.session = next(started, self.session)
        if self.session["state"] == "running":
            return not self.session["files_only"] or self._ask("PUT").get("joined", False)
        if self.is_opener or self.session["state"] == "failed" or not self.session["files_only"]:
            raise _not_open(self.session)
        return False

    def leave(self) -> None:
        if not self.session["files_only"]:
            return
        answer = self._ask("DELETE") if self.session["state"] == "running" else {}
        if answer.get("stop", self.is_opener):
            self.client.call("POST", f"/sessions/{self.session['id']}/stop")

    def _ask(self, method: str) -> Json:
        """The session's answer, which is empty if it gives none."""
        with suppress(httpx.HTTPError, ValueError):
            answer = httpx.request(
                method,
                f"{self.session['url']}podbay/copies/{self._id}",
                params={"opened": self.is_opener},
                headers={"Authorization": f"Bearer {self.client.token}"},
                timeout=70,
                trust_env=may_use_proxy(self.session["url"]),
            )
            return answer.raise_for_status().json()
        return {}


def _not_open(session: Json) -> Conflict:
    return Conflict(
        "not_running",
        f"The workspace did not open. {printable(session['message'])}".strip(),
        "Check that you are more than a viewer; then stop it, and try again.",
    )
