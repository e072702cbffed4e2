"""Who may reach which sandbox. Decided from the database, and decided again while a connection is open."""

import asyncio
import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from django.db import DatabaseError, InterfaceError
from django.db.models import Q

from podbay.accounts import gateway_tickets, ssh_keys, tokens
from podbay.accounts.models import User
from podbay.web import problems
from podbay.web.database import query
from workspaces.access import permissions, scopes
from workspaces.errors import NotFound, Refusal
from workspaces.models import Endpoint, Membership, Role, Session, State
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
    place: str | UUID  # a sandbox's id; or for an app, a workspace's
    token: str = ""
    cookies: tuple[str, ...] = ()
    ssh_key: UUID | None = None  # that the jump host has verified


@dataclass(frozen=True)
class Grant:
    user: User
    session: Session
    jupyter: Endpoint


Decisions = dict[Caller, Grant | Refusal]


def decide(callers: Collection[Caller]) -> Decisions:
    """Grant or refuse each caller, in the same few queries however many there are."""
    sessions = sessions_at({caller.place for caller in callers})
    users = _authenticate(callers, sessions)
    memberships = Membership.objects.filter(
        user__in={user.pk for user in users.values()},
        project__in={session.volume.project_id for session in sessions.values()},
    )
    roles = {
        (user, project): Role(role)
        for user, project, role in memberships.values_list("user", "project", "role")
    }
    decisions: Decisions = {}
    for caller in callers:
        try:
            decisions[caller] = _grant(users.get(caller), sessions.get(caller.place), roles)
        except Refusal as refusal:
            decisions[caller] = refusal
    return decisions


def sessions_at(places: Collection[str | UUID]) -> dict[str | UUID, Session]:
    """Find the session of each sandbox, and the running one of each workspace."""
    sandboxes = [place for place in places if isinstance(place, str)]
    workspaces = [place for place in places if isinstance(place, UUID)]
    wanted = Session.objects.filter(Q(sandbox__in=sandboxes) | Q(volume__in=workspaces, state=State.RUNNING))
    found = list(wanted.order_by().select_related("volume", "user").prefetch_related("endpoints"))
    sessions: dict[str | UUID, Session] = {each.sandbox: each for each in found if each.sandbox}
    return sessions | {each.volume_id: each for each in found if each.state == State.RUNNING}


def _authenticate(callers: Collection[Caller], sessions: dict[str | UUID, Session]) -> dict[Caller, User]:
    by_token = tokens.authenticate_all({caller.token for caller in callers if caller.token})
    by_cookie = gateway_tickets.authenticate_all({cookie for caller in callers for cookie in caller.cookies})
    users = {caller: by_token[caller.token] for caller in callers if caller.token in by_token}
    by_key = ssh_keys.authenticate_all({caller.ssh_key for caller in callers if caller.ssh_key})
    users |= {caller: by_key[caller.ssh_key] for caller in callers if caller.ssh_key in by_key}
    for caller in callers:
        session = sessions.get(caller.place)
        for cookie in caller.cookies:
            if session and (cookie, session.id) in by_cookie:
                users[caller] = by_cookie[cookie, session.id]
    return users


def _grant(user: User | None, session: Session | None, roles: dict[tuple[int, UUID], Role]) -> Grant:
    if user is None:
        raise problems.Unauthenticated
    # A workspace that was just deleted is still let through, so that open edits can be saved.
    if session is None or not (role := roles.get((user.pk, session.volume.project_id))):
        raise NotFound("session")
    if scopes.only_project(user) not in (None, session.volume.project_id):
        raise NotFound("session")
    tokens.require_write(user)  # since even a GET can open a socket to a kernel
    permissions.require_entry_as(role, user, session)
    if session.has_ended or not (jupyter := session.endpoint(Endpoint.JUPYTER)):
        raise Ended(session)
    if session.claimed_at is None:
        claim(session)
    return Grant(user, session, jupyter)


class Admission:
    """Remembers recent grants, and closes the connections of those who lose theirs."""

    def __init__(self) -> None:
        self._granted: dict[Caller, tuple[float, Grant]] = {}
        self._deciding: dict[Caller, asyncio.Task[Grant]] = {}
        self._open: dict[Caller, set[asyncio.Task[object]]] = {}

    async def admit(self, caller: Caller) -> Grant:
        """Give the caller's grant, or raise their refusal."""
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
        """Cancel the current task, and so close its connection, if the caller loses their right."""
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
        """Decide again for all open connections together, for as long as the gateway runs."""
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            try:
                await self._recheck()
            except (DatabaseError, InterfaceError):
                pass  # those who are in stay in while the database is away
            except Exception:
                log.exception("The open connections could not be checked")
            stale = time.monotonic() - FORGET_SECONDS
            self._granted = {
                caller: entry
                for caller, entry in self._granted.items()
                if entry[0] > stale or caller in self._open
            }

    async def _recheck(self) -> None:
        if self._open:
            self._apply(await query(decide, list(self._open)))

    async def _decide(self, caller: Caller) -> Grant:
        try:
            decisions = await query(decide, [caller])
        finally:
            del self._deciding[caller]
        self._apply(decisions)
        if isinstance(decision := decisions[caller], Refusal):
            raise decision
        return decision

    def _apply(self, decisions: Decisions) -> None:
        for caller, decision in decisions.items():
            if isinstance(decision, Grant):
                self._granted[caller] = time.monotonic(), decision
            else:
                self._granted.pop(caller, None)
                for task in self._open.get(caller, ()):
                    task.cancel()
