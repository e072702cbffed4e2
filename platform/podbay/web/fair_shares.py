"""Each caller's share of the web server's threads, database connections and memory.

Django gives every request a thread, so without turns one script's burst would put everybody behind it.
"""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

REQUESTS_AT_ONCE = 4  # of the ten connections that a process has to PostgreSQL
# Of all hosts together, or a large fleet's reports would take every connection, time out, and come again.
REPORTS_AT_ONCE = 2
MAX_BODY_BYTES = 64 * 2**20


@dataclass(eq=False)
class Share:
    requests: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(REQUESTS_AT_ONCE))
    polling: asyncio.Lock = field(default_factory=asyncio.Lock)  # streams and waits look one at a time
    body_bytes: int = 0  # of requests that are not yet answered


class Turn:
    """One request's place among those of its caller that are being worked on, and among hosts' reports."""

    def __init__(self, share: Share, is_report: bool = False) -> None:
        self.share = share
        self._shares = [share]
        if is_report:
            self._shares.append(_shares.setdefault("reports", Share(asyncio.Semaphore(REPORTS_AT_ONCE))))
        self._held: list[asyncio.Semaphore] = []
        self._loop = asyncio.get_running_loop()

    async def take(self) -> None:
        for share in self._shares:
            await share.requests.acquire()
            self._held.append(share.requests)

    def give_back(self) -> None:
        """Free the turn for the caller's next request. It is safe to repeat."""
        while self._held:
            self._held.pop().release()

    def give_back_from_thread(self) -> None:
        self._loop.call_soon_threadsafe(self.give_back)


current_turn: ContextVar[Turn | None] = ContextVar("current_turn", default=None)
_shares: WeakValueDictionary[str, Share] = WeakValueDictionary()


def share_of(caller: str) -> Share:
    """Give a caller's share, which lasts for as long as one of their requests holds it."""
    return _shares.setdefault(caller, Share())
