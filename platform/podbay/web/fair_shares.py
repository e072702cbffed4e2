"""Each caller's share of the web server's threads, database connections and memory.

Django gives every request a thread, so without turns one script's burst would put everybody behind it.
"""

import asyncio
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

REQUESTS_AT_ONCE = 4  # of the ten connections that a process has to PostgreSQL
# Of all hosts together, or a large fleet's reports would take every connection, time out, and come again.
REPORTS_AT_ONCE = 2
REPORT_GIVES_WAY_SECONDS = 0.5  # from its arrival, so that a busy API cannot make a host seem silent
MAX_BODY_BYTES = 64 * 2**20


@dataclass(eq=False)
class Share:
    requests: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(REQUESTS_AT_ONCE))
    polling: asyncio.Lock = field(default_factory=asyncio.Lock)  # streams and waits look one at a time
    body_bytes: int = 0  # of requests that are not yet answered


class Traffic:
    """What all requests of one process have in common."""

    def __init__(self) -> None:
        self.reports = asyncio.Semaphore(REPORTS_AT_ONCE)
        self.lull = asyncio.Event()  # nothing but reports is being worked on
        self.lull.set()
        self._others = 0

    def count_others(self, change: int) -> None:
        """Note that work on a request that is no report has begun (1) or ended (-1)."""
        self._others += change
        if self._others:
            self.lull.clear()
        else:
            self.lull.set()


class Turn:
    """One request's place among those of its caller that are being worked on, and among hosts' reports."""

    def __init__(self, share: Share, is_report: bool = False) -> None:
        self.share, self._is_report = share, is_report
        self._loop = asyncio.get_running_loop()
        self._traffic = _traffic.setdefault(self._loop, Traffic())
        self._held = ExitStack()

    async def take(self) -> None:
        """Wait for the turn. A report also gives way to people for a moment, as they share one GIL."""
        gives_way_until = self._loop.time() + REPORT_GIVES_WAY_SECONDS
        await self._acquire(self.share.requests)
        if self._is_report:
            await self._acquire(self._traffic.reports)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(gives_way_until):
                    await self._traffic.lull.wait()
        else:
            self._traffic.count_others(1)
            self._held.callback(self._traffic.count_others, -1)

    def give_back(self) -> None:
        """Free the turn for the caller's next request. It is safe to repeat."""
        self._held.close()

    def give_back_from_thread(self) -> None:
        self._loop.call_soon_threadsafe(self.give_back)

    async def _acquire(self, places: asyncio.Semaphore) -> None:
        await places.acquire()
        self._held.callback(places.release)


current_turn: ContextVar[Turn | None] = ContextVar("current_turn", default=None)
_shares: WeakValueDictionary[str, Share] = WeakValueDictionary()
_traffic: WeakValueDictionary[asyncio.AbstractEventLoop, Traffic] = WeakValueDictionary()


def share_of(caller: str) -> Share:
    """Give a caller's share, which lasts for as long as one of their requests holds it."""
    return _shares.setdefault(caller, Share())
