"""Asking for IPUs, deciding on that, and giving back what nobody claims.

Whatever changes a window holds the placement lock, so no plan from before it is carried out.
"""

from collections import defaultdict
from datetime import datetime, timedelta

from django.db.models import Count
from django.utils import timezone

from workspaces import scheduling
from workspaces.access import permissions, scopes
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked, placement_locked
from workspaces.errors import Conflict, Invalid, NotFound, OverQuota
from workspaces.models import IpuHold, Project, Reservation, Role
from workspaces.policy import policy
from workspaces.reservations.periods import DoesNotFit, check_period
from workspaces.sessions.queue import advance_queue
from workspaces.sessions.snapshot import FleetState
from workspaces.wording import counted

MAX_AHEAD = 200  # of one project
MAX_IPUS = 100_000


def choose_project(actor: User, id_or_name: str) -> Project:
    """Find a project of the actor's. An administrator may name anybody's."""
    own = Project.objects.visible_to(actor)
    if scopes.administers(actor) and not own.called(id_or_name).exists():
        return permissions.one_project(Project.objects.kept(), id_or_name)
    return permissions.one_project(own, id_or_name)


def create(
    project: Project, *, ipus: int, starts_at: datetime, ends_at: datetime, actor: User
) -> Reservation:
    """Reserve IPUs, if the actor is an administrator. A project's owner only asks, which holds nothing."""
    check_period(starts_at, ends_at, timezone.now())
    if not 1 <= ipus <= MAX_IPUS:
        raise Invalid(
            "invalid_ipus", "That many IPUs cannot be reserved.", "Ask for 1 or more.", field="ipus"
        )
    reservation = Reservation(
        project=project, requested_by=actor, ipus=ipus, starts_at=starts_at, ends_at=ends_at
    )
    with locked(projects=[project.id]):
        require_right(actor, project)
        if project.reservations.not_over(timezone.now()).count() >= MAX_AHEAD:
            detail = f"The project has {MAX_AHEAD} reservations ahead, which is the limit."
            raise OverQuota("too_many_reservations", detail, "Cancel one first.")
        reservation.save(force_insert=True)
        _record("reservation.requested", reservation, actor)
        if scopes.administers(actor):
            grant(reservation, actor=actor)
        else:
            _find_ipus(reservation)
    return reservation


def grant(reservation: Reservation, *, actor: User) -> None:
    """Set a request's IPUs aside, unless that would break a deadline or a promised start."""
    with locked(projects=[reservation.project_id]):
        if not _needs_decision(reservation, Reservation.State.GRANTED):
            return
        advance_queue()  # so that what was promised is up to date
        with placement_locked():
            reservation.kept = _find_ipus(reservation)
            reservation.claim_by = reservation.claim_deadline(timezone.now())
            _decide(reservation, Reservation.State.GRANTED, actor)
        advance_queue()


def decline(reservation: Reservation, *, actor: User) -> None:
    """Turn a request down."""
    with locked(projects=[reservation.project_id]):
        if _needs_decision(reservation, Reservation.State.DECLINED):
            _decide(reservation, Reservation.State.DECLINED, actor)


def cancel(reservation: Reservation, *, actor: User) -> None:
    """Delete a reservation or a request. Sessions that have its IPUs run on."""
    with locked(projects=[reservation.project_id]):
        require_right(actor, reservation.project)
        with placement_locked():
            Reservation.objects.filter(pk=reservation.pk).delete()
            _record("reservation.cancelled", reservation, actor)
    advance_queue()


def release_unclaimed() -> None:
    """Give back the reserved IPUs that no session of their project holds when the time to claim them ends."""
    due = Reservation.objects.filter(claim_by__lte=timezone.now())
    for id, project_id in due.values_list("id", "project"):
        with locked(projects=[project_id]), placement_locked():
            if reservation := due.filter(pk=id).first():
                _keep_only_held(reservation)


def sandboxes_to_warm(host: str, now: datetime) -> int:
    """Count a host's reserved IPUs that are about to be claimed, since each may take a sandbox."""
    opening_by = now + timedelta(seconds=policy.reservation_warm_seconds)
    soon = Reservation.objects.filter(claim_by__gt=now, starts_at__lte=opening_by)
    ipus = {ipu for kept in soon.values_list("kept", flat=True) for ipu in kept.get(host, [])}
    if not ipus:
        return 0
    taken = IpuHold.objects.filter(
        host__name=host, ipu__in=ipus, session__volume__project__in=soon.values("project")
    )
    return len(ipus) - taken.count()


def require_right(actor: User, project: Project) -> None:
    """Refuse all but administrators and the project's owners."""
    if not scopes.administers(actor):
        permissions.require(actor, project.id, Role.OWNER)
    elif not Project.objects.kept().filter(pk=project.pk).exists():
        raise NotFound("project")


def _needs_decision(reservation: Reservation, wanted: Reservation.State) -> bool:
    """Read it afresh, and say whether it is not yet as wanted. Refuse if it was decided otherwise."""
    try:
        reservation.refresh_from_db()
    except Reservation.DoesNotExist:
        raise NotFound("reservation") from None
    if reservation.state == wanted:
        return False
    if reservation.state != Reservation.State.REQUESTED or reservation.ends_at <= timezone.now():
        raise Conflict("already_decided", "It has been decided, or is over.", "Cancel it, or make another.")
    return True


def _decide(reservation: Reservation, state: Reservation.State, actor: User) -> None:
    reservation.state, reservation.announced = state, reservation.requested_by_id == actor.pk
    reservation.save()
    _record(f"reservation.{state}", reservation, actor)


def _find_ipus(reservation: Reservation) -> dict[str, list[int]]:
    now, project = timezone.now(), Project.objects.get(pk=reservation.project_id)
    room = scheduling.Room(FleetState(now, reserving=project.id).snapshot(), now)
    pool, partitions = _choose_pool(room, project, reservation.ipus)
    start, length = max(reservation.starts_at, now), reservation.ends_at - reservation.starts_at
    if not (windows := room.to_reserve(project.id, partitions, pool, start, reservation.ends_at)):
        raise DoesNotFit(
            room.earliest(start, lambda at: room.to_reserve(project.id, partitions, pool, at, at + length))
        )
    kept: dict[str, list[int]] = defaultdict(list)
    for window in windows:
        kept[window.host] += [ipu for ipu in range(window.mask.bit_length()) if window.mask >> ipu & 1]
    return dict(kept)


def _choose_pool(room: scheduling.Room, project: Project, ipus: int) -> tuple[str, list[int]]:
    """Choose where to reserve: beside the project's /storage, or else if possible beside its workspaces."""
    stored = project.volumes.kept().exclude(storage_pool="").values_list("storage_pool")
    most_used = [pool for pool, _ in stored.annotate(count=Count("pk")).order_by("-count")[:1]]
    for pool in [project.storage_pool] if project.storage_pool else [*most_used, ""]:
        if partitions := room.partitions(ipus, pool):
            return pool, partitions
    hosts = "The hosts that hold the project's /storage" if project.storage_pool else "The hosts"
    raise Invalid(
        "invalid_ipus",
        f"{hosts} do not have {counted(ipus, 'IPU')} in service.",
        "Ask for fewer.",
        field="ipus",
    )


def _keep_only_held(reservation: Reservation) -> None:
    holds = IpuHold.objects.filter(session__volume__project=reservation.project_id)
    held, before = set(holds.values_list("host__name", "ipu")), reservation.ipus_kept
    kept = {host: [ipu for ipu in ipus if (host, ipu) in held] for host, ipus in reservation.kept.items()}
    reservation.claim_by = None
    if reservation.ends_at > timezone.now():
        reservation.kept = {host: ipus for host, ipus in kept.items() if ipus}
    if not reservation.kept:
        reservation.state = Reservation.State.RELEASED
    reservation.save()
    if reservation.ipus_kept < before:
        _record("reservation.released", reservation, None)


def _record(kind: str, reservation: Reservation, actor: User | None) -> None:
    facts = {name: getattr(reservation, name) for name in ("ipus", "ipus_kept", "starts_at", "ends_at")}
    record(kind, actor=actor, project=reservation.project.name, **facts)
