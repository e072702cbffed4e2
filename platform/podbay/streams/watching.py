"""One task for each process that watches the database for all who follow something.

However many streams are open, a look costs the same few queries, and an idle stream costs none of its own.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from typing import Generic, TypeVar
from uuid import UUID

from django.db import DatabaseError, InterfaceError

from podbay.accounts import tokens
from podbay.accounts.models import User
from podbay.web.database import query
from workspaces.changes import notifications
from workspaces.models import Job, Membership, Role, Volume

log = logging.getLogger(__name__)

T = TypeVar("T")
QUIET_SECONDS = 15  # well under the minute after which proxies tend to close a silent connection


@dataclass(frozen=True)
class Viewer:
    """Somebody who may follow while they are a member who sees it, and their token, if any, holds."""

    user_id: int
    project_id: UUID
    token: str = field(default="", repr=False)
    is_owner: bool = False  # of what they follow, which is all that a participant sees

    @classmethod
    def of(cls, user: User, work: Volume | Job, token: str = "") -> "Viewer":
        return cls(user.pk, work.project_id, token, work.owner_id == user.pk)


@dataclass(eq=False)
class _Follower(Generic[T]):
    viewer: Viewer | None
    latest: T | None = None
    is_shut_out: bool = False
    has_update: asyncio.Event = field(default_factory=asyncio.Event)


class Watcher(Generic[T]):
    """Gives followers the latest of their subjects.

    `fingerprints` cheaply reads, for each subject, something that differs after any change. It is called for
    all subjects every `seconds`, and at once for those that a notification names. `load` is called for
    those that differ.
    """

    def __init__(
        self,
        fingerprints: Callable[[set[UUID]], dict[UUID, object]],
        load: Callable[[set[UUID]], dict[UUID, T]],
        *,
        seconds: float,
        is_notified: bool = False,
    ) -> None:
        self._fingerprints, self._load = fingerprints, load
        self._seconds, self._is_notified = seconds, is_notified
        self._followers: dict[UUID, set[_Follower[T]]] = defaultdict(set)
        self._known: dict[UUID, object] = {}
        self._joined: set[UUID] = set()  # subjects with a follower who has had nothing yet
        self._notified: set[UUID] = set()
        self._wake = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def follow(self, subject: UUID, viewer: Viewer | None) -> AsyncGenerator[T | None, None]:
        """Yield the subject now and after each change, and None after a quiet while.

        It ends when the viewer has lost their right.
        """
        if self._task is None or self._task.done():
            self._wake = asyncio.Event()
            self._task = asyncio.create_task(self._run(), context=Context())  # it outlives this request
        follower: _Follower[T] = _Follower(viewer)
        self._followers[subject].add(follower)
        self._joined.add(subject)
        self._wake.set()
        try:
            while True:
                await _wait_for(follower.has_update, QUIET_SECONDS)
                if follower.is_shut_out:
                    return
                latest, follower.latest = follower.latest, None
                yield latest
        finally:
            self._followers[subject].discard(follower)
            if not self._followers[subject]:
                del self._followers[subject]

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._is_notified:
                tasks.create_task(notifications.listen(self._notify))
            await self._keep_looking()

    def _notify(self, subjects: set[UUID]) -> None:
        if followed := subjects & self._followers.keys():
            self._notified |= followed
            self._wake.set()

    async def _keep_looking(self) -> None:
        next_round = time.monotonic() + self._seconds
        while True:
            await _wait_for(self._wake, max(0, next_round - time.monotonic()) if self._followers else None)
            for subject in self._joined:
                self._known.pop(subject, None)
            subjects, self._joined, self._notified = self._joined | self._notified, set(), set()
            if time.monotonic() >= next_round:
                subjects, next_round = set(self._followers), time.monotonic() + self._seconds
                self._known = {id: each for id, each in self._known.items() if id in subjects}
            try:
                await self._look(subjects & self._followers.keys())
            except (DatabaseError, InterfaceError) as error:  # the next round makes up for it
                log.warning("Open streams get no updates, as the database cannot be read: %s", error)
            except Exception:
                log.exception("Open streams could not be given their updates")

    async def _look(self, subjects: set[UUID]) -> None:
        if not subjects:
            return
        followers = [(id, follower) for id in subjects for follower in self._followers[id]]
        viewers = {follower.viewer for _, follower in followers if follower.viewer}
        allowed, fingerprints, changed = await query(self._read, subjects, viewers)
        self._known |= fingerprints
        for subject, follower in followers:
            if follower.viewer and follower.viewer not in allowed:
                follower.is_shut_out = True
                follower.has_update.set()
            elif subject in changed:
                follower.latest = changed[subject]
                follower.has_update.set()

    def _read(
        self, subjects: set[UUID], viewers: set[Viewer]
    ) -> tuple[set[Viewer], dict[UUID, object], dict[UUID, T]]:
        fingerprints = self._fingerprints(subjects)
        differing = {id for id, fingerprint in fingerprints.items() if fingerprint != self._known.get(id)}
        return _still_allowed(viewers), fingerprints, self._load(differing) if differing else {}


def _still_allowed(viewers: Collection[Viewer]) -> set[Viewer]:
    valid_tokens = tokens.authenticate_all({each.token for each in viewers if each.token})
    memberships = Membership.objects.filter(
        user__in={each.user_id for each in viewers},
        user__is_active=True,
        project__in={each.project_id for each in viewers},
    )
    roles = {
        (user, project): role for user, project, role in memberships.values_list("user", "project", "role")
    }

    def sees(viewer: Viewer) -> bool:
        role = roles.get((viewer.user_id, viewer.project_id))
        return role is not None and (role != Role.PARTICIPANT or viewer.is_owner)

    return {each for each in viewers if sees(each) and (not each.token or each.token in valid_tokens)}


async def _wait_for(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()
