"""Gets a request to a deployment's server: it admits the caller, wakes the deployment, and counts."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar
from uuid import UUID

from podbay.gateway.deployments import targets
from podbay.gateway.deployments.targets import Caller, NotServing, Target
from podbay.gateway.grants import Admission
from podbay.gateway.relay import Unreachable, new_client
from podbay.web.connections import ConnectionLimit
from podbay.web.database import query
from workspaces.deployments import lifecycle, traffic
from workspaces.deployments.traffic import Tally
from workspaces.errors import Refusal
from workspaces.models import Endpoint

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 64 * 2**20
TOKEN_HEADER = "X-Podbay-Token"  # which the sandbox's front door asks for
WAKE_SECONDS = 30
POLL_SECONDS = 0.05
STORE_SECONDS = 1
KEEP_ALIVE_SECONDS = 1.5  # less than any usual server keeps a connection, so that it is we who close

T = TypeVar("T")


class Dispatcher:
    """Serves all deployments, for as long as it is entered."""

    def __init__(self, connections: ConnectionLimit) -> None:
        self.admission = Admission(targets.decide)
        self.client = new_client(keep_alive_seconds=KEEP_ALIVE_SECONDS)
        self._connections = connections
        self._waking: dict[Caller, asyncio.Task[Target]] = {}
        self._tallies: dict[UUID, Tally] = defaultdict(Tally)
        self._under_way: Counter[int] = Counter()  # requests, by version; 0 for one that was used lately

    async def __aenter__(self) -> Self:
        self._tasks = [
            asyncio.create_task(work) for work in (self.admission.keep_watch(), self._keep_storing())
        ]
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await self.client.close()

    async def send(
        self, caller: Caller, exchange: Callable[[Endpoint], Awaitable[T]], has_failed: Callable[[T], bool]
    ) -> T:
        """Have `exchange` talk to the server, and give its answer. If it cannot connect, it is tried anew."""
        target, began, failed = await self.admission.admit(caller), time.monotonic(), True
        with self._connections.counted(f"deployment {target.deployment_id}"), self.admission.watched(caller):
            try:
                answer = await self._deliver(caller, target, exchange)
                failed = has_failed(answer)
                return answer
            finally:
                self._tallies[target.deployment_id].add(time.monotonic() - began, failed=failed)

    async def _deliver(
        self, caller: Caller, target: Target, exchange: Callable[[Endpoint], Awaitable[T]]
    ) -> T:
        tried: Endpoint | None = None
        while True:
            if not target.endpoint:
                target = await self._awake(caller)
            if target.endpoint is None:
                raise target.refusal()
            if target.endpoint == tried:
                detail = "The deployment's server cannot be reached."
                raise NotServing("server_unreachable", detail, "Try again shortly.", targets.RETRY_SECONDS)
            self._under_way[version := target.version_id] += 1
            try:
                return await exchange(target.endpoint)
            except Unreachable as unreachable:
                if not unreachable.never_connected:
                    raise ServerBrokeOff from None
            finally:
                self._under_way[version] -= 1
            tried, target = target.endpoint, await self.admission.admit_afresh(caller)

    async def _awake(self, caller: Caller) -> Target:
        """Wait until the deployment serves, or it is no use waiting. Later callers share the wait."""
        if caller not in self._waking:
            task = self._waking[caller] = asyncio.create_task(self._wake(caller))
            task.add_done_callback(lambda _: (self._waking.pop(caller), task.cancelled() or task.exception()))
        return await asyncio.shield(self._waking[caller])

    async def _wake(self, caller: Caller) -> Target:
        give_up = time.monotonic() + WAKE_SECONDS
        while True:
            target = await self.admission.admit_afresh(caller)
            self._under_way[target.version_id] += 0
            if target.endpoint or target.has_failed or target.must_queue or time.monotonic() > give_up:
                return target
            if target.is_asleep:
                await query(lifecycle.wake, target.deployment_id)
            await asyncio.sleep(POLL_SECONDS)

    async def _keep_storing(self) -> None:
        while True:
            await asyncio.sleep(STORE_SECONDS)
            tallies, used = self._tallies, list(self._under_way)
            self._tallies, self._under_way = defaultdict(Tally), +self._under_way
            try:
                if tallies or used:
                    await query(traffic.store, tallies, used)
            except Exception as error:
                log.warning("The count of deployments' requests could not be stored: %s", error)


class ServerBrokeOff(Refusal):
    status = 502

    def __init__(self) -> None:
        super().__init__(
            "server_broke_off",
            "The deployment's server closed the connection without an answer.",
            "See its log: it may have crashed.",
        )
