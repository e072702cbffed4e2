"""Dynamic batching: joins the requests that wait for a model into one run."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import numpy as np

Arrays = list[np.ndarray]


@dataclass
class _Waiting:
    arrays: Arrays
    answer: asyncio.Future[Arrays]
    since: float = field(default_factory=time.monotonic)

    @property
    def samples(self) -> int:
        return len(self.arrays[0])


class Batcher:
    """Runs at most `limit` samples at once. For `enough` of them, a request waits up to `delay` seconds."""

    def __init__(
        self, run: Callable[[Arrays], Awaitable[Arrays]], limit: int, enough: int, delay: float
    ) -> None:
        self._run, self._limit, self._enough, self._delay = run, limit, min(enough, limit), delay
        self._queue: deque[_Waiting] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._arrival: asyncio.Future[None] | None = None

    async def run(self, arrays: Arrays) -> Arrays:
        waiting = _Waiting(arrays, asyncio.get_running_loop().create_future())
        self._queue.append(waiting)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        elif self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
        return await waiting.answer

    async def _work(self) -> None:
        while self._queue:
            await self._wait_for_enough()
            totals = itertools.accumulate(one.samples for one in self._queue)
            count = sum(1 for _ in itertools.takewhile(lambda total: total <= self._limit, totals))
            await self._answer([self._queue.popleft() for _ in range(count)])

    async def _wait_for_enough(self) -> None:
        deadline = self._queue[0].since + self._delay
        while time.monotonic() < deadline and sum(one.samples for one in self._queue) < self._enough:
            self._arrival = asyncio.get_running_loop().create_future()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._arrival, deadline - time.monotonic())

    async def _answer(self, batch: list[_Waiting]) -> None:
        try:
            results = await self._run(_joined(batch))
        except Exception as error:
            if len(batch) == 1:
                batch[0].answer.set_exception(error)
                return
            for one in batch:  # so that one caller's bad values fail no other's request
                await self._answer([one])
            return
        start = 0
        for one in batch:
            one.answer.set_result([result[start : start + one.samples] for result in results])
            start += one.samples


def _joined(batch: list[_Waiting]) -> Arrays:
    if len(batch) == 1:
        return batch[0].arrays
    return [np.concatenate(parts) for parts in zip(*(one.arrays for one in batch))]
