"""Remembers who was let in, and decides again while their connections are open."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from django.db import DatabaseError, InterfaceError

from podbay.web.database import query
from workspaces.errors import Refusal

log = logging.getLogger(__name__)

RECHECK_SECONDS = 2
FORGET_SECONDS = 600

C = TypeVar("C", bound=Hashable)  # a caller
G = TypeVar("G")  # what they are granted


class Admission(Generic[C, G]):
    """Remembers recent grants, and closes the connections of those who lose theirs."""

    def __init__(self, decide: Callable[[Collection[C]], dict[C, G | Refusal]]) -> None:
        self._decide_all = decide
        self._granted: dict[C, tuple[float, G]] = {}
        self._deciding: dict[C, asyncio.Task[G]] = {}
        self._open: dict[C, set[asyncio.Task[object]]] = {}

    async def admit(self, caller: C) -> G:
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

    async def admit_afresh(self, caller: C) -> G:
        """Do as `admit`, for a caller whose last grant is known to be out of date."""
        self._granted.pop(caller, None)
        return await self.admit(caller)

    @contextmanager
    def watched(self, caller: C) -> Iterator[None]:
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
            self._apply(await query(self._decide_all, list(self._open)))

    async def _decide(self, caller: C) -> G:
        try:
            decisions = await query(self._decide_all, [caller])
        finally:
            del self._deciding[caller]
        self._apply(decisions)
        if isinstance(decision := decisions[caller], Refusal):
            raise decision
        return decision

    def _apply(self, decisions: dict[C, G | Refusal]) -> None:
        for caller, decision in decisions.items():
            if not isinstance(decision, Refusal):
                self._granted[caller] = time.monotonic(), decision
            else:
                self._granted.pop(caller, None)
                for task in self._open.get(caller, ()):
                    task.cancel()
