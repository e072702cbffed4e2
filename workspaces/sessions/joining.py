"""Making a session of any kind, and putting it in the queue."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.models import Host, QueueEntry, Reservation, Session, Volume, Worker, Workspace
from workspaces.quotas import allowances, ceilings
from workspaces.scheduling import Needs
from workspaces.sessions.kinds import RULES, Kind

BEING_COPIED = "Its files are still being copied."


@dataclass(frozen=True)
class SessionRequest:
    """What a new session asks for."""

    kind: Kind
    ipus: int
    cores: float
    memory_bytes: int
    seconds: int
    machine_type: str = ""  # if it was chosen from the catalogue


def join_queue(volume: Volume, user: User, request: SessionRequest, worker: Worker | None = None) -> Session:
    """Check the quotas, and queue a new session.

    The caller holds the locks of the user and the project, and advances the queue afterwards.
    """
    now, rules = timezone.now(), RULES[request.kind]
    if rules.counts_toward_quotas:
        allowances.check_new_session(
            user, volume.project, ipus=request.ipus, seconds=request.seconds, now=now
        )
    else:
        ceilings.check_new_files_session(user)

    if volume.awaits_its_copy():
        message, position = BEING_COPIED, None
    else:  # until the next plan, which in a long queue is the sweep's
        message, position = "Waiting for a place.", QueueEntry.objects.count() + 1
    session = Session.objects.create(
        kind=request.kind,
        volume=volume,
        user=user,
        worker=worker,
        machine_type=request.machine_type or request.kind,
        ipu_count=request.ipus,
        cores=request.cores,
        memory_bytes=request.memory_bytes,
        asked_seconds=request.seconds,
        time_limit_seconds=request.seconds,
        message=message,
        claimed_at=None if rules.must_be_claimed else now,
    )
    source_checked = volume.filled or not volume.repository
    QueueEntry.objects.create(session=session, position=position, source_checked=source_checked)
    _follow_project(volume, session)
    record("session.queued", actor=user, session=session, machine_type=session.machine_type)
    return session


def _follow_project(volume: Volume, session: Session) -> None:
    """Put a volume that has no files yet by its project's /storage or reservations, if it can start there."""
    now = timezone.now()
    if volume.storage_pool or not (pool := volume.project.storage_pool or _reserved_pool(volume, now)):
        return
    needs = Needs(
        session.ipu_count,
        session.cores,
        session.memory_bytes,
        pod_size=volume.machine_type.ipus if isinstance(volume, Workspace) else 0,
        isolation=not session.user.is_superuser,
    )
    hosts = (host.capacity(now) for host in Host.objects.joined().filter(storage_pool=pool))
    if any(host.could_hold(needs) and not host.unavailable for host in hosts):
        Volume.objects.filter(pk=volume.pk).update(storage_pool=pool)


def _reserved_pool(volume: Volume, now: datetime) -> str:
    """Name the pool of the project's reserved IPUs, if they are all in one."""
    reservations = Reservation.objects.granted().not_over(now).filter(project=volume.project_id)
    hosts = {host for kept in reservations.values_list("kept", flat=True) for host in kept}
    pools = set(Host.objects.joined().filter(name__in=hosts).values_list("storage_pool", flat=True))
    return pools.pop() if len(pools) == 1 else ""
