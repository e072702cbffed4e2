"""Closing hosts for a time that is known ahead."""

from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from workspaces import scheduling
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import placement_locked
from workspaces.errors import Invalid
from workspaces.models import Host, Maintenance
from workspaces.reservations.periods import DoesNotFit, check_period
from workspaces.sessions.actions import read_reason
from workspaces.sessions.queue import advance_queue
from workspaces.sessions.snapshot import FleetState

NOTICE = timedelta(days=14)  # for how long before it the console shows it


def schedule(
    *, starts_at: datetime, ends_at: datetime, actor: User, hosts: list[str] | None = None, reason: str = ""
) -> Maintenance:
    """Close these hosts, by default all, unless that would break a deadline, a promise or a reservation."""
    check_period(starts_at, ends_at, timezone.now())
    reason = read_reason(reason)
    advance_queue()  # so that what was promised is up to date
    with placement_locked():
        fleet = FleetState(now := timezone.now())
        names = _known(hosts, sorted(fleet.hosts))
        room, start, length = scheduling.Room(fleet.snapshot(), now), max(starts_at, now), ends_at - starts_at
        if not room.can_close(names, start, ends_at):
            raise DoesNotFit(room.earliest(start, lambda at: room.can_close(names, at, at + length)))
        maintenance = Maintenance.objects.create(
            hosts=names, starts_at=starts_at, ends_at=ends_at, reason=reason
        )
        record("maintenance.scheduled", actor=actor, hosts=names, starts_at=starts_at, ends_at=ends_at)
    advance_queue()
    return maintenance


def cancel(maintenance: Maintenance, *, actor: User) -> None:
    """Call maintenance off, or end it early."""
    with placement_locked():
        Maintenance.objects.filter(pk=maintenance.pk).delete()
        record("maintenance.cancelled", actor=actor, hosts=maintenance.hosts, starts_at=maintenance.starts_at)
    advance_queue()


def ahead() -> QuerySet[Maintenance]:
    """Select all that is not over."""
    return Maintenance.objects.filter(ends_at__gt=timezone.now())


def soon(pool: str = "") -> list[Maintenance]:
    """List what people should know of by now: on any host, or on those of one storage pool."""
    found = list(ahead().filter(starts_at__lt=timezone.now() + NOTICE))
    if not (found and pool):
        return found
    names = set(Host.objects.joined().filter(storage_pool=pool).values_list("name", flat=True))
    return [each for each in found if names.intersection(each.hosts)]


def _known(named: list[str] | None, joined: list[str]) -> list[str]:
    if not joined or named == [] or not set(named or ()) <= set(joined):
        remedy = f"Choose from: {', '.join(joined[:50])}." if joined else "Add a host first."
        raise Invalid("unknown_host", "That is not a list of hosts that have joined.", remedy, field="hosts")
    return sorted(set(named or joined))
