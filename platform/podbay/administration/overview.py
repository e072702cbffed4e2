"""The fleet at a glance: who holds IPUs and whether they use them, the queue, the disks and the week."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import F, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from workspaces.models import FleetSample, Host, Session, State, Volume
from workspaces.sessions.models import SessionQuerySet
from workspaces.usage import fleet_samples

MOST_LISTED = 20


@dataclass(frozen=True)
class Holder:
    """A running session that has IPUs."""

    session: Session
    ipus_in_use: int
    unused_since: datetime | None


@dataclass(frozen=True)
class PoolDisk:
    storage_pool: str
    disk_bytes: int | None  # as one of its hosts last said
    disk_free_bytes: int | None
    stored_bytes: int  # of workspaces and jobs
    is_full: bool

    @property
    def taken_bytes(self) -> int:
        return (self.disk_bytes or 0) - (self.disk_free_bytes or 0)


@dataclass(frozen=True)
class Overview:
    now: FleetSample
    holders: list[Holder]  # those with the most unused IPUs
    queue: SessionQuerySet  # its head
    disks: list[PoolDisk]  # the fullest
    history: list[FleetSample]


def overview() -> Overview:
    """Read it, in the same few queries however large the fleet is."""
    now = fleet_samples.measure(timezone.now())
    sessions = Session.objects.with_details().select_related("volume", "allocation")
    holding = sessions.filter(state=State.RUNNING, ipu_count__gt=0).order_by(
        F("allocation__ipus_attached") - F("ipu_count"), Coalesce("allocation__ipus_used_at", "ready_at")
    )
    queue = sessions.waiting().order_by(F("queue_entry__position").asc(nulls_last=True))
    holders = [_holder(session) for session in holding[:MOST_LISTED]]
    return Overview(now, holders, queue[:MOST_LISTED], _disks(), [*FleetSample.objects.all(), now])


def _holder(session: Session) -> Holder:
    in_use = session.allocation.ipus_attached
    return Holder(session, in_use, None if in_use else session.allocation.ipus_used_at or session.ready_at)


def _disks() -> list[PoolDisk]:
    stored = dict(Volume.objects.stored().order_by().values_list("storage_pool").annotate(Sum("disk_bytes")))
    latest = {host.storage_pool: host for host in Host.objects.joined().order_by("seen_at")}
    disks = [
        PoolDisk(pool, host.disk_bytes, host.disk_free_bytes, stored.get(pool, 0), host.disk_full)
        for pool, host in sorted(latest.items())
    ]
    return sorted(disks, key=lambda disk: -disk.taken_bytes / (disk.disk_bytes or 1))[:MOST_LISTED]
