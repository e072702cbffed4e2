"""The fleet as the scheduler sees it. Plain rows, for thousands of model objects would cost seconds."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from django.db.models import F, Q

from workspaces import scheduling
from workspaces.models import Chore, Host, Session, State
from workspaces.policy import policy
from workspaces.sessions.models import SessionQuerySet

# What a plan allows beside a session's time limit. One that takes longer moves latest starts by as much.
START_ALLOWANCE = timedelta(seconds=30)
STOP_ALLOWANCE = timedelta(seconds=15)
HELD_UP = "Waiting for the workspace's other session to end, on a host that is not answering."

_ASKED = ["id", "user_id", "files_only", "ipu_count", "cores", "memory_bytes", "time_limit_seconds", "waited"]
_PLACED = ["host_name", "first_ipu", "state", "placed_at", "ready_at"]
_WAITING = ["pool", "usual_ipus", "created_at", "message"]
_PLANNED = ["queue_position", "queue_rank", "latest_start", "planned_host", "planned_first_ipu"]

Row = Any
_shared_needs = cache(scheduling.Needs)


class Fleet:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self.hosts = {host.name: host for host in Host.objects.joined()}
        placed = Session.objects.placed().annotate(host_name=F("host__name"))
        self._placed: list[Row] = list(placed.order_by().values_list(*_ASKED, *_PLACED, named=True))
        being_copied = Chore.objects.filter(kind=Chore.Kind.COPY).values("workspace")
        waiting = (
            Session.objects.waiting().filter(leaving_host=None).exclude(workspace__in=being_copied).order_by()
        )
        joined = waiting.annotate(
            pool=F("workspace__storage_pool"), usual_ipus=F("workspace__machine_type__ipus")
        )
        self.waiting: list[Row] = list(joined.values_list(*_ASKED, *_WAITING, *_PLANNED, named=True))
        silent = [host.id for host in self.hosts.values() if host.is_silent(now)]
        self._held_up = set(held_up(waiting, silent).values_list("id", flat=True))
        self._to_isolate: set[UUID] = set()
        if any(host.only_administrators for host in self.hosts.values()):
            self._to_isolate = set(waiting.filter(user__is_superuser=False).values_list("id", flat=True))

    def snapshot(self) -> scheduling.Snapshot:
        return scheduling.Snapshot(
            machines=[host.as_machine(self.now) for host in self.hosts.values()],
            live=[self._booking(row) for row in self._placed],
            queue=[
                _request(row, row.id in self._held_up, row.id in self._to_isolate) for row in self.waiting
            ],
        )

    def _booking(self, row: Row) -> scheduling.Booking:
        slot = scheduling.Slot(row.host_name, row.first_ipu, self.now)
        return scheduling.Booking(row.id, row.user_id, _needs(row), slot, self._free_by(row))

    def _free_by(self, row: Row) -> datetime:
        limit = timedelta(seconds=row.time_limit_seconds)
        if row.ready_at:
            return max(row.ready_at + limit, self.now) + STOP_ALLOWANCE
        ready_by = row.placed_at + START_ALLOWANCE
        if row.state == State.QUEUED and row.waited:  # its owner is being offered the switch
            ready_by += timedelta(seconds=policy.claim_limit_seconds)
        return max(ready_by, self.now) + limit + STOP_ALLOWANCE


def held_up(queued: SessionQuerySet, silent_hosts: Iterable[UUID]) -> SessionQuerySet:
    """Those behind a sandbox that may take hours to be given up. They must keep no IPUs from others."""
    unknown = Session.objects.with_sandbox().filter(Q(host__in=silent_hosts) | Q(unobservable=True))
    return queued.filter(workspace__in=unknown.values("workspace"))


def _request(row: Row, is_held_up: bool, isolation: bool) -> scheduling.Request:
    start = row.latest_start
    return scheduling.Request(
        session_id=row.id,
        user=row.user_id,
        needs=_needs(row, row.pool, 0 if row.pool else row.usual_ipus, isolation),
        span=START_ALLOWANCE + timedelta(seconds=row.time_limit_seconds) + STOP_ALLOWANCE,
        created_at=row.created_at,
        rank=row.queue_rank,
        slot=scheduling.Slot(row.planned_host, row.planned_first_ipu, start) if start else None,
        held_up=HELD_UP if is_held_up else "",
    )


def _needs(row: Row, pool: str = "", usual_ipus: int = 0, isolation: bool = False) -> scheduling.Needs:
    if row.files_only:  # it books no cores, so that CPU machines do not keep people from their files
        return _shared_needs(0, 0, row.memory_bytes, pool, usual_ipus, isolation)
    return _shared_needs(row.ipu_count, row.cores, row.memory_bytes, pool, 0, isolation)
