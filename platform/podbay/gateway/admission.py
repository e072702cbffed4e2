"""Who may reach which sandbox. Decided from the database, and decided again while a connection is open."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import DatabaseError, InterfaceError

from podbay.accounts import gateway_tickets, tokens
from podbay.accounts.models import User
from podbay.web import problems
from podbay.web.database import query
from workspaces.access import permissions
from workspaces.errors import NotFound, Refusal
from workspaces.models import Session
from workspaces.sessions.actions import claim

log = logging.getLogger(__name__)

RECHECK_SECONDS = 2
FORGET_SECONDS = 600


class Ended(Refusal):
    status = 410

    def __init__(self, session: Session) -> None:
        super().__init__(
            "session_ended", f"This session has ended. {session.message}", "Start the workspace again."
        )


@dataclass(frozen=True)
class Caller:
    sandbox: str
    token: str = ""
    cookies: tuple[str, ...] = ()


@dataclass(frozen=True)
class Grant:
    user: User
    session: Session


def decide(caller: Caller) -> Grant:
    sessions = Session.objects.filter(sandbox=caller.sandbox)
    if caller.token:
        user = tokens.authenticate(caller.token)
    else:
        visited = sessions.first() if caller.cookies else None
        user = gateway_tickets.authenticate(caller.cookies, visited) if visited else None
    if user is None:
        raise problems.Unauthenticated
    # A workspace that was just deleted is still let through, so that open edits can be saved.
    session = sessions.filter(workspace__project__memberships__user=user).select_related("workspace").first()
    if session is None:
        raise NotFound("session")
    permissions.require_entry(user, session)
    if session.has_ended:
        raise Ended(session)
    if session.claimed_at is None:
        claim(session)
    return Grant(user, session)


class Admission:
    def __init__(self) -> None:
        self._granted: dict[Caller, tuple[float, Grant]] = {}
        self._deciding: dict[Caller, asyncio.Task[Grant]] = {}
        self._open: dict[Caller, set[asyncio.Task[object]]] = {}

    async def admit(self, caller: Caller) -> Grant:
        decided_at, grant = self._granted.get(caller, (0.0, None))
        if grant and time.monotonic() - decided_at < RECHECK_SECONDS:
            return grant
        if caller not in self._deciding:
            self._deciding[caller] = asyncio.create_task(self._decide(caller))
            self._deciding[caller].add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            return await asyncio.wait_for(asyncio.shield(self._deciding[caller]), 1 if grant else None)
        except (TimeoutError, DatabaseError, InterfaceError):
            if grant is None:
                raise
            return grant  # those who are in stay in while the database is away

    @contextmanager
    def watched(self, caller: Caller) -> Iterator[None]:
        """The current task is cancelled, and its connection closed, if the caller loses their right."""
        task = asyncio.current_task()
        assert task is not None
        tasks = self._open.setdefault(caller, set())
        tasks.add(task)
        try:
            yield
        finally:
            tasks.discard(task)
            if not tasks:
                del self._open[caller]

    async def keep_watch(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            await asyncio.gather(*map(self._recheck, list(self._open)))
            stale = time.monotonic() - FORGET_SECONDS
            self._granted = {
                caller: entry
                for caller, entry in self._granted.items()
                if entry[0] > stale or caller in self._open
            }

    async def _recheck(self, caller: Caller) -> None:
        try:
            await self.admit(caller)
        except Refusal:
            for task in self._open.get(caller, ()):
                task.cancel()
        except Exception:
            log.exception("An open connection could not be checked")

    async def _decide(self, caller: Caller) -> Grant:
        try:
            grant = await query(decide, caller)
        except Refusal:
            self._granted.pop(caller, None)
            raise
        finally:
            del self._deciding[caller]
        self._granted[caller] = time.monotonic(), grant
        return grant
