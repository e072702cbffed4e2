"""More time for a running session."""

from datetime import datetime, timedelta

from django.utils import timezone

from workspaces import scheduling
from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes import notifications
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import Conflict, Invalid
from workspaces.models import MachineType, Session, State
from workspaces.policy import policy
from workspaces.quotas import allowances
from workspaces.sessions.queue import advance_queue
from workspaces.sessions.snapshot import STOP_ALLOWANCE, Fleet
from workspaces.sessions.states import amend
from workspaces.wording import duration

USUAL_EXTENSION_SECONDS = 3600


@exclusive()
def extend(session: Session, seconds: int, *, actor: User) -> Session:
    """Grant the time. The session's `deadline` moves only when its host has confirmed it."""
    permissions.require(actor, session.workspace.project_id)
    if seconds < 1:
        raise Invalid(
            "invalid_seconds", "An extension must add time.", "Ask for 1 s or more.", field="seconds"
        )
    advance_queue()  # so that what was promised is up to date
    session = Session.objects.select_related("host", "user", "workspace__project").get(pk=session.pk)
    most, why = room_to_extend(session)
    if seconds > most:
        remedy = f"Ask for at most {duration(most)}." if most else "Save your work, and start again later."
        raise Conflict("cannot_extend", why, remedy, field="seconds")
    amend(
        session,
        time_limit_seconds=session.time_limit_seconds + seconds,
        extended_seconds=session.extended_seconds + seconds,
    )
    record("session.extended", actor=actor, session=session, host=session.host, seconds=seconds)
    notifications.wake_host(str(session.host), session.id)
    return session


def room_to_extend(session: Session) -> tuple[int, str]:
    """The most seconds that would be granted now, and why no more."""
    now, until = timezone.now(), session.granted_until
    if session.state != State.RUNNING or not session.host or not until or until <= now:
        return 0, "Only a running session can be extended."
    if session.host.is_silent(now):
        return 0, "The session's host is not answering, so it could not confirm an extension."

    machine_type = MachineType.objects.filter(name=session.machine_type).first()
    ahead = (
        machine_type.time_limit_seconds
        if machine_type
        else session.time_limit_seconds - session.extended_seconds
    )
    bounds = [
        (
            ahead - (until - now).total_seconds(),
            f"This session may have at most {duration(ahead)} left at a time.",
        ),
        (
            policy.max_session_seconds - session.time_limit_seconds,
            f"A session may last at most {duration(policy.max_session_seconds)} in all.",
        ),
        (_seconds_before_next(session, until, ahead, now), "Someone waiting has been promised this machine."),
    ]
    if (quota := allowances.seconds_left_to_extend(session, now)) is not None:
        bounds.append((quota, "The weekly quota of IPU-hours does not cover that."))
    most, why = min(bounds, key=lambda bound: bound[0])
    return max(0, int(most)), why


def is_confirmed(session: Session) -> bool:
    """Whether the host has applied every extension, or never will."""
    if session.state != State.RUNNING or not session.deadline or not session.granted_until:
        return True
    return session.granted_until - session.deadline < timedelta(seconds=0.5)


def _seconds_before_next(session: Session, until: datetime, most: int, now: datetime) -> float:
    if session.host and session.host.state_at(now) != "ready":  # it has no bookings, until it is back
        hoping = Session.objects.waiting().filter(
            queue_rank__isnull=False,
            latest_start=None,
            workspace__storage_pool__in=["", session.host.storage_pool],
        )
        return 0 if hoping.exists() and not session.files_only else float("inf")
    if not Session.objects.waiting().filter(planned_host=str(session.host)).exists():
        return float("inf")
    free_by = until + STOP_ALLOWANCE
    wanted = free_by + timedelta(seconds=most)
    return (scheduling.latest_end(Fleet(now).snapshot(), session.id, wanted, now) - free_by).total_seconds()
