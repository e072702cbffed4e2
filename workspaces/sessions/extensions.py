"""More time for a running session."""

from datetime import datetime, timedelta

from django.utils import timezone

from workspaces import scheduling
from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes import notifications
from workspaces.changes.audit import record
from workspaces.changes.locks import locked, placement_locked
from workspaces.errors import Conflict, Invalid
from workspaces.models import Host, MachineType, QueueEntry, Session, State
from workspaces.policy import policy
from workspaces.quotas import allowances
from workspaces.sessions.kinds import Kind
from workspaces.sessions.queue import advance_queue
from workspaces.sessions.snapshot import STOP_ALLOWANCE, FleetState, windows_ahead
from workspaces.sessions.states import update_session
from workspaces.wording import duration

USUAL_EXTENSION_SECONDS = 3600


def extend(session: Session, seconds: int, *, actor: User) -> Session:
    """Grant the time. The session's `deadline` moves only when its host has confirmed it."""
    project_id = session.volume.project_id
    permissions.require_use(actor, session.volume)
    check_seconds(seconds)
    with locked(users=[session.user_id], projects=[project_id]):
        advance_queue()  # so that what was promised is up to date
        with placement_locked():
            session = Session.objects.select_related("host", "user", "volume__project").get(pk=session.pk)
            most, why = room_to_extend(session)
            if seconds > most:
                remedy = (
                    f"Ask for at most {duration(most)}." if most else "Save your work, and start again later."
                )
                raise Conflict("cannot_extend", why, remedy, field="seconds")
            update_session(session, time_limit_seconds=session.time_limit_seconds + seconds)
            record("session.extended", actor=actor, session=session, host=session.host, seconds=seconds)
            notifications.wake_host(str(session.host), session.id)
    return session


def renew_lease(session: Session) -> None:
    """Give a leased session as much of a whole lease as takes no promised start from anybody."""
    with locked(users=[session.user_id], projects=[session.volume.project_id]), placement_locked():
        session = Session.objects.select_related("host", "user", "volume__project").get(pk=session.pk)
        if seconds := room_to_extend(session)[0]:
            update_session(session, time_limit_seconds=session.time_limit_seconds + seconds)
            notifications.wake_host(str(session.host), session.id)


def check_seconds(seconds: int) -> None:
    if seconds < 1:
        raise Invalid(
            "invalid_seconds", "An extension must add time.", "Ask for 1 s or more.", field="seconds"
        )


def room_to_extend(session: Session) -> tuple[int, str]:
    """Give the most seconds that would be granted now, and why no more."""
    now, until, host = timezone.now(), session.granted_until, session.host
    if session.state != State.RUNNING or not host or not until or until <= now:
        return 0, "Only a running session can be extended."
    if host.is_silent(now):
        return 0, "The session's host is not answering, so it could not confirm an extension."

    most_left, has_windows = (
        _most_seconds_left(session),
        any(each.host == host.name for each in windows_ahead(now)),
    )
    bounds = [
        (
            most_left - (until - now).total_seconds(),
            f"This session may have at most {duration(most_left)} left at a time.",
        ),
        (
            _seconds_before_next(session, host, until, most_left, now, has_windows),
            "After that, this machine is reserved, closed or promised to someone waiting."
            if has_windows
            else "Someone waiting has been promised this machine.",
        ),
    ]
    if not session.rules.is_leased:
        longest = policy.max_session_seconds
        bounds.insert(
            1,
            (longest - session.time_limit_seconds, f"A session may last at most {duration(longest)} in all."),
        )
    if (
        quota := allowances.seconds_left(session.user, session.volume.project, session.ipu_count, now)
    ) is not None:
        bounds.append((quota, "The weekly quota of IPU-hours does not cover that."))
    most, why = min(bounds, key=lambda bound: bound[0])
    return max(0, int(most)), why


def is_confirmed(session: Session) -> bool:
    """Say whether the host has applied every extension, or never will."""
    if session.state != State.RUNNING or not session.deadline or not session.granted_until:
        return True
    return session.granted_until - session.deadline < timedelta(seconds=0.5)


def _most_seconds_left(session: Session) -> int:
    if session.kind != Kind.NOTEBOOK:
        return session.asked_seconds
    return MachineType.objects.get(name=session.machine_type).time_limit_seconds


def _seconds_before_next(
    session: Session, host: Host, until: datetime, most: int, now: datetime, has_windows: bool
) -> float:
    """Find how long past `until` the session may run without taking a window or a latest start."""
    if host.state_at(now) != "ready":  # it has no bookings, until it is back
        hoping = QueueEntry.objects.filter(
            rank__isnull=False, latest_start=None, session__volume__storage_pool__in=["", host.storage_pool]
        )
        if session.rules.waits_for_a_turn and hoping.exists():
            return 0
    if not has_windows and not QueueEntry.objects.filter(planned_host=host.name).exists():
        return float("inf")
    free_by = until + STOP_ALLOWANCE
    wanted = free_by + timedelta(seconds=most)
    return (
        scheduling.latest_end(FleetState(now, only=host).snapshot(), session.id, wanted, now) - free_by
    ).total_seconds()
