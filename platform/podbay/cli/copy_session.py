"""Finds or opens the session in which `podbay cp` works. Several copies may share one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

import httpx

from podbay.api.schemas.sessions import SessionOut
from podbay.api.schemas.workspaces import WorkspaceOut
from podbay.cli.client import TIMEOUT_SECONDS, Client, may_use_proxy
from podbay.cli.output import printable
from workspaces.errors import Conflict

REOPEN_SECONDS = 60
PAUSE_SECONDS = 0.5


def running_session(workspace: WorkspaceOut) -> SessionOut | None:
    """Find the workspace's running session, with IPUs or without."""
    for session in (workspace.session, workspace.files_session):
        if session and session.state == "running":
            return session
    return None


@contextmanager
def session_for_copy(client: Client, workspace: WorkspaceOut) -> Iterator[SessionOut]:
    """Yield a running session, opening one if need be. The last copy to end stops one that was opened so."""
    path = f"/workspaces/{workspace.id}"
    deadline = time.monotonic() + REOPEN_SECONDS
    while True:
        already_open = workspace.files_session.id if workspace.files_session else None
        session = running_session(workspace) or _open_files(client, path)
        lease = _Lease(client, session, is_opener=session.files_only and session.id != already_open)
        try:
            if lease.acquire():
                yield lease.session
                return
        finally:
            lease.release()
        # Another copy has just ended, and is stopping the session that this one found.
        if time.monotonic() > deadline:
            raise _not_open(lease.session.message)
        time.sleep(PAUSE_SECONDS)
        workspace = client.get(path, WorkspaceOut)


class _Lease:
    """One copy's hold on a session. A session without IPUs counts these, to know when the last has ended."""

    def __init__(self, client: Client, session: SessionOut, *, is_opener: bool) -> None:
        self.client, self.session, self.is_opener = client, session, is_opener
        self._id = uuid4().hex

    def acquire(self) -> bool:
        """Wait until the session runs, and join it. Returns False if another copy is stopping it."""
        if self.session.state != "running":
            self._wait_for_start()
        if self.session.state == "running":
            return not self.session.files_only or self._ask_session("PUT").get("joined", False)
        if self.is_opener or self.session.state == "failed" or not self.session.files_only:
            raise _not_open(self.session.message)
        return False

    def release(self) -> None:
        """Leave the session, and stop it if it was opened for copies and this was the last."""
        if not self.session.files_only:
            return
        answer = self._ask_session("DELETE") if self.session.state == "running" else {}
        if answer.get("stop", self.is_opener):
            self.client.post(f"/sessions/{self.session.id}/stop", SessionOut)

    def _wait_for_start(self) -> None:
        for event in self.client.follow(self.session.id):
            if isinstance(event, SessionOut) and event.state not in ("queued", "starting"):
                self.session = event
                return

    def _ask_session(self, method: str) -> dict[str, bool]:
        """Tell the session's Jupyter server of this lease. The answer is empty if it gives none."""
        url = f"{self.session.url}podbay/copies/{self._id}"
        with suppress(httpx.HTTPError, ValueError):
            answer = httpx.request(
                method,
                url,
                params={"opened": self.is_opener},
                headers={"Authorization": f"Bearer {self.client.token}"},
                timeout=TIMEOUT_SECONDS,
                trust_env=may_use_proxy(url),
            )
            return answer.raise_for_status().json()
        return {}


def _open_files(client: Client, workspace_path: str) -> SessionOut:
    opened = client.post(f"{workspace_path}/open-files", WorkspaceOut)
    # It gets no session for its files if it was starting anyway.
    if session := opened.files_session or opened.session:
        return session
    raise _not_open("")


def _not_open(reason: str) -> Conflict:
    return Conflict(
        "not_running",
        f"The workspace did not open. {printable(reason)}".strip(),
        "Check that you are more than a viewer; then stop it, and try again.",
    )
