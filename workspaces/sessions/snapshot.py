"""Reading the hosts, their sessions and the queue for the scheduler. It takes no lock.

It reads plain rows, as thousands of model objects would cost seconds.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from django.db.models import F, Q

from workspaces import scheduling
from workspaces.models import Allocation, Host, Maintenance, Reservation, Session, State, StorageTask
from workspaces.policy import policy
from workspaces.sessions.kinds import RULES, Kind
from workspaces.sessions.models import SessionQuerySet

# What a plan allows beside a session's time limit. One that takes longer moves latest starts by as much.
START_ALLOWANCE = timedelta(seconds=30)
STOP_ALLOWANCE = timedelta(seconds=15)
SHORTEST_CUT = timedelta(minutes=5)  # less than this before a window is not worth somebody's turn
HELD_UP = "Waiting for the workspace's other session to end, on a host that is not answering."

Row = Any  # a named tuple

_ASKED = ["id", "user_id", "kind", "ipu_count", "cores", "memory_bytes", "time_limit_seconds", "waited"]
_PLACED = {
    "project_id": F("volume__project"),
    "host_name": F("host__name"),
    "first_ipu": F("allocation__first_ipu"),
}
_WAITING = {
    "project_id": F("volume__project"),
    "pool": F("volume__storage_pool"),
    "usual_ipus": F("volume__workspace__machine_type__ipus"),
    "position": F("queue_entry__position"),
    "rank": F("queue_entry__rank"),
    "latest_start": F("queue_entry__latest_start"),
    "planned_host": F("queue_entry__planned_host"),
    "planned_first_ipu": F("queue_entry__planned_first_ipu"),
}

_shared_needs = cache(scheduling.Needs)


class FleetState:
    """The rows from which the scheduler's snapshot is made."""

    def __init__(self, now: datetime, *, reserving: UUID | None = None, only: Host | None = None) -> None:
        """Read them, or `only` what is on one host. `reserving` is a project about to reserve IPUs."""
        self.now = now
        hosts = Host.objects.joined().filter(pk=only.pk) if only else Host.objects.joined()
        self.hosts = {host.name: host for host in hosts}
        self.windows = [window for window in windows_ahead(now) if window.host in self.hosts]
        self._reserving = {reserving, *(window.project for window in self.windows)}
        # Only hosts that were just read, as another may have joined since.
        placed = Session.objects.placed().filter(host__in=self.hosts.values()).order_by().annotate(**_PLACED)
        self._placed: list[Row] = list(
            placed.values_list(*_ASKED, *_PLACED, "state", "placed_at", "ready_at", named=True)
        )
        being_copied = StorageTask.objects.filter(kind=StorageTask.Kind.COPY).values("volume")
        waiting = Session.objects.waiting().filter(queue_entry__leaving_host=None).order_by()
        waiting = waiting.exclude(volume__in=being_copied)
        if only:
            waiting = waiting.filter(queue_entry__planned_host=only.name)
        self.waiting: list[Row] = list(
            waiting.annotate(**_WAITING).values_list(*_ASKED, *_WAITING, "created_at", "message", named=True)
        )
        silent = [host.id for host in self.hosts.values() if host.is_silent(now)]
        self._held_up = set(held_up(waiting, silent).values_list("id", flat=True))
        self._to_isolate: set[UUID] = set()
        if any(host.only_administrators for host in self.hosts.values()):
            self._to_isolate = set(waiting.filter(user__is_superuser=False).values_list("id", flat=True))
        self._teams: set[UUID] = set()
        if len({host.runs_teams for host in self.hosts.values()}) > 1:  # with none, the host says why not
            self._teams = set(waiting.filter(worker__job__recipe__team__gt=0).values_list("id", flat=True))

    def snapshot(self) -> scheduling.Snapshot:
        """Turn the rows into the scheduler's own types."""
        return scheduling.Snapshot(
            hosts=[host.capacity(self.now) for host in self.hosts.values()],
            live=[self._booking(row) for row in self._placed],
            queue=[self._request(row) for row in self.waiting],
            windows=self.windows,
        )

    def reserving(self, project_id: UUID) -> UUID | None:
        """Give a project as `Needs` has it."""
        return project_id if project_id in self._reserving else None

    def _booking(self, row: Row) -> scheduling.Booking:
        slot = scheduling.Slot(row.host_name, row.first_ipu, self.now)
        needs = _needs(row, self.reserving(row.project_id))
        return scheduling.Booking(row.id, row.user_id, needs, slot, self._free_by(row))

    def _free_by(self, row: Row) -> datetime:
        limit = timedelta(seconds=row.time_limit_seconds)
        if row.ready_at:
            return max(row.ready_at + limit, self.now) + STOP_ALLOWANCE
        ready_by = row.placed_at + START_ALLOWANCE
        if row.state == State.QUEUED and row.waited:  # its owner is being offered the switch
            ready_by += timedelta(seconds=policy.claim_limit_seconds)
        return max(ready_by, self.now) + limit + STOP_ALLOWANCE

    def _request(self, row: Row) -> scheduling.Request:
        slot, project = None, self.reserving(row.project_id)
        if row.latest_start:
            slot = scheduling.Slot(row.planned_host, row.planned_first_ipu, row.latest_start)
        return scheduling.Request(
            session_id=row.id,
            user=row.user_id,
            needs=_needs(
                row, project, row.pool, row.usual_ipus or 0, row.id in self._to_isolate, row.id in self._teams
            ),
            span=span_of(timedelta(seconds=row.time_limit_seconds)),
            created_at=row.created_at,
            rank=row.rank,
            slot=slot,
            held_up=HELD_UP if row.id in self._held_up else "",
            shortest=span_of(SHORTEST_CUT) if RULES[row.kind].may_be_shortened else None,
        )


def span_of(time_limit: timedelta) -> timedelta:
    """Give the time for which a session is booked."""
    return START_ALLOWANCE + time_limit + STOP_ALLOWANCE


def time_limit_within(span: timedelta) -> int:
    """Give the seconds that a session has if it is booked for this long."""
    return int((span - START_ALLOWANCE - STOP_ALLOWANCE).total_seconds())


def windows_ahead(now: datetime) -> list[scheduling.Window]:
    """Read the reservations and the maintenance that are not over."""
    reserved = [window for each in Reservation.objects.granted().not_over(now) for window in each.windows()]
    closed = [window for each in Maintenance.objects.filter(ends_at__gt=now) for window in each.windows()]
    return reserved + closed


def held_up(queued: SessionQuerySet, silent_hosts: Collection[UUID]) -> SessionQuerySet:
    """Select those behind a sandbox that may take hours to be given up. They must hold no IPUs."""
    out_of_sight = Allocation.objects.filter(Q(host__in=silent_hosts) | Q(unobservable=True))
    sandboxes = out_of_sight.exclude(session__state=State.QUEUED)
    return queued.filter(volume__in=sandboxes.values("session__volume"))


def _needs(
    row: Row,
    project: UUID | None,
    pool: str = "",
    usual_ipus: int = 0,
    isolation: bool = False,
    team: bool = False,
) -> scheduling.Needs:
    cores = row.cores if RULES[row.kind].books_cores else 0
    # Opening a new workspace's files must not put them on a host too small for its usual machine type.
    pod_size = usual_ipus if row.kind == Kind.FILES and not pool else 0
    return _shared_needs(row.ipu_count, cores, row.memory_bytes, pool, pod_size, isolation, project, team)
