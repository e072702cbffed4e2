"""How a session gives up its place or its share of a host.

Callers hold the lock of its project, and advance the queue afterwards.
"""

from datetime import datetime

from django.utils import timezone

from workspaces.access.users import User
from workspaces.models import Allocation, Endpoint, IpuHold, QueueEntry, Session, State, Volume
from workspaces.protocol import EndReason
from workspaces.sessions.snapshot import STOP_ALLOWANCE
from workspaces.sessions.states import change_state, update_session
from workspaces.wording import duration, size

MAX_PLACEMENTS = 3
_FAILURES = {EndReason.SETUP_FAILED, EndReason.HOST_LOST, EndReason.OUT_OF_MEMORY}


def begin_stop(session: Session, reason: EndReason, message: str = "", *, actor: User | None = None) -> None:
    """Ask the host to stop the sandbox, or end the session at once if no host can have started one."""
    if session.has_ended or session.state == State.STOPPING:
        return
    if session.is_ordered:
        message = message or _explain(session, reason, actor)
        change_state(session, State.STOPPING, actor=actor, end_reason=reason, message=message)
    else:
        end(session, reason, message, actor=actor)


def end(session: Session, reason: EndReason, message: str = "", *, actor: User | None = None) -> None:
    """End a session whose sandbox is known not to exist. The first reason that was given is the one kept."""
    ended_at = _when_it_ended(session, reason)
    if session.end_reason:
        reason, message = EndReason(session.end_reason), session.message
    if session.is_waiting:
        QueueEntry.objects.filter(session=session).delete()
    else:
        _free_its_share(session)
    change_state(
        session,
        State.FAILED if reason in _FAILURES else State.STOPPED,
        actor=actor,
        end_reason=reason,
        message=message or _explain(session, reason, actor),
        ended_at=ended_at,
    )
    _untie_empty_volume(session)


def requeue(session: Session, cause: str) -> None:
    """Put back a session that was placed but never ran. It goes ahead of everyone who still waits."""
    if session.placements >= MAX_PLACEMENTS or not session.rules.waits_for_a_turn:
        end(session, EndReason.SETUP_FAILED, f"{cause} Start it again, or tell an administrator.")
        return
    QueueEntry.objects.create(
        session=session,
        position=1,
        rank=0,
        source_checked=session.volume.filled or not session.volume.repository,
        leaving_host=session.host if session.is_ordered else None,
    )
    _free_its_share(session)
    if session.state == State.QUEUED:
        update_session(session, message=cause, host=None, placed_at=None)
    else:
        change_state(session, State.QUEUED, message=cause, host=None, placed_at=None, step="", log_length=0)
    session.log_chunks.all().delete()
    _untie_empty_volume(session)


def _when_it_ended(session: Session, reason: EndReason) -> datetime:
    """Date the end. The report may be hours late, and nobody is charged for an outage."""
    now, host = timezone.now(), session.host
    if not (session.ready_at and session.granted_until):
        return now
    last_heard = host.seen_at if reason is EndReason.HOST_LOST and host and host.seen_at else now
    return min(now, max(session.ready_at, last_heard), session.granted_until + STOP_ALLOWANCE)


def _free_its_share(session: Session) -> None:
    for model in (IpuHold, Allocation, Endpoint):
        model.objects.filter(session=session).delete()


def _untie_empty_volume(session: Session) -> None:
    """Let a volume that never got any files go to any storage pool next time."""
    if session.ready_at or (session.worker and session.worker.job.through_kubectl):
        return
    its_sessions = Session.objects.filter(volume=session.volume_id)
    if not (its_sessions.placed() | its_sessions.filter(ready_at__isnull=False)).exists():
        Volume.objects.filter(pk=session.volume_id, filled=False, copied=False).update(storage_pool="")


def _explain(session: Session, reason: EndReason, actor: User | None) -> str:
    """Say why a session ended, in words that are true for every member who reads them."""
    who = (actor or session.user).get_username()
    return {
        EndReason.USER: f"{who} stopped it." if session.host else f"{who} took it out of the queue.",
        EndReason.ADMIN: "An administrator stopped it.",
        EndReason.TIME_LIMIT: f"It reached its time limit of {duration(session.time_limit_seconds)}.",
        EndReason.IDLE: "It was idle, so it was stopped.",
        EndReason.UNCLAIMED: "Its turn came and nobody opened the workspace, so it went to the next person.",
        EndReason.OUT_OF_MEMORY: f"It ran out of memory; its limit is {size(session.memory_limit_bytes)}.",
        EndReason.DISK_QUOTA: "It went past its disk quota; use Open without IPUs to delete files.",
        EndReason.DISK_FULL: "Disk full: its host was running out of space.",
        EndReason.HOST_LOST: "Its host stopped answering; its files stay in that host's storage.",
        EndReason.SETUP_FAILED: "It could not be set up; its log has the details.",
        EndReason.EXITED: "Its Jupyter server exited."
        if session.rules.serves_jupyter
        else "Its command ended.",
    }[reason]
