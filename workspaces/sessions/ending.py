"""How a session gives up its share of a host. Callers hold the lock, and advance the queue afterwards."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from workspaces.access.users import User
from workspaces.models import Session, State, Workspace
from workspaces.protocol import EndReason
from workspaces.sessions.snapshot import STOP_ALLOWANCE
from workspaces.sessions.states import amend, change_state
from workspaces.wording import duration, size

MAX_PLACEMENTS = 3
OUT_OF_QUEUE = {"queue_position": None, "queue_rank": None, "latest_start": None, "planned_host": ""}
_FAILURES = {EndReason.SETUP_FAILED, EndReason.HOST_LOST, EndReason.OUT_OF_MEMORY}


def begin_stop(session: Session, reason: EndReason, message: str = "", *, actor: User | None = None) -> None:
    """Ask the host to stop the sandbox, or end the session at once if no host can have started one."""
    if session.has_ended or session.state == State.STOPPING:
        return
    if session.ordered:
        message = message or _explain(session, reason, actor)
        change_state(session, State.STOPPING, actor=actor, end_reason=reason, message=message)
    else:
        end(session, reason, message, actor=actor)


def end(session: Session, reason: EndReason, message: str = "", *, actor: User | None = None) -> None:
    """Only for a session whose sandbox is known not to exist. The first reason given is the one kept."""
    ended_at = _when_it_ended(session, reason)
    if session.end_reason:
        reason, message = EndReason(session.end_reason), session.message
    change_state(
        session,
        State.FAILED if reason in _FAILURES else State.STOPPED,
        actor=actor,
        end_reason=reason,
        message=message or _explain(session, reason, actor),
        ended_at=ended_at,
        jupyter_token="",
        certificate="",
        **OUT_OF_QUEUE,
    )
    _let_go(session)


def requeue(session: Session, cause: str) -> None:
    """Put back a session that was placed but never ran. It goes ahead of everyone who still waits."""
    if session.placements >= MAX_PLACEMENTS or session.files_only:
        end(session, EndReason.SETUP_FAILED, f"{cause} Start it again, or tell an administrator.")
        return
    leaving = session.host if session.ordered else None
    fields: dict[str, Any] = {
        "host": None,
        "leaving_host": leaving,
        "ordered": False,
        "placed_at": None,
        "queue_rank": 0,
    }
    fields |= {"step": "", "log_length": 0, "queue_position": 1}
    if session.state == State.QUEUED:
        amend(session, message=cause, **fields)
    else:
        change_state(session, State.QUEUED, message=cause, **fields)
    session.log_chunks.all().delete()
    _let_go(session)


def _when_it_ended(session: Session, reason: EndReason) -> datetime:
    """The news may be hours late, and nobody is charged for an outage."""
    now, host = timezone.now(), session.host
    if not (session.ready_at and session.granted_until):
        return now
    last_heard = host.seen_at if reason is EndReason.HOST_LOST and host and host.seen_at else now
    return min(now, max(session.ready_at, last_heard), session.granted_until + STOP_ALLOWANCE)


def _let_go(session: Session) -> None:
    session.holds.all().delete()
    # A workspace that never got any files need not stay tied to this host's storage.
    others = Session.objects.filter(workspace=session.workspace_id)
    if not others.placed().exists() and not others.filter(ready_at__isnull=False).exists():
        Workspace.objects.filter(pk=session.workspace_id, filled=False, copied=False).update(storage_pool="")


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
        EndReason.EXITED: "Its command ended." if session.worker_id else "Its Jupyter server exited.",
    }[reason]
