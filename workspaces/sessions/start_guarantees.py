"""A session that was let into a gap pays for its own slow set-up, so that what follows it is not delayed."""

from dataclasses import replace
from datetime import datetime, timedelta

from workspaces import scheduling
from workspaces.changes.audit import record
from workspaces.changes.locks import locked_if_free
from workspaces.models import Session, State
from workspaces.policy import MIN_TIME_LIMIT_SECONDS
from workspaces.protocol import EndReason
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.models import SessionQuerySet
from workspaces.sessions.snapshot import START_ALLOWANCE, STOP_ALLOWANCE, FleetState, windows_ahead
from workspaces.sessions.states import update_session
from workspaces.wording import duration

# It may become ready at any time until the next sweep.
_MARGIN = timedelta(seconds=5)


def may_overrun_a_window(now: datetime) -> bool:
    """Say whether a set-up is slow while there is a window ahead."""
    return _slow(now).exists() and bool(windows_ahead(now))


def shorten_slow_starts(fleet: FleetState) -> bool:
    """Cut the time limits of slow starts to the gaps that they were let into. Say whether any changed."""
    now = fleet.now
    awaited = {row.planned_host for row in fleet.waiting} & set(fleet.hosts)
    awaited |= {window.host for window in fleet.windows}
    answering = [fleet.hosts[name] for name in awaited if not fleet.hosts[name].is_silent(now)]
    slow = _slow(now).filter(host__in=answering).select_related("host", "volume")
    candidates = [session for session in slow if session.rules.may_be_shortened]
    if not candidates:
        return False
    snapshot, changed = fleet.snapshot(), False
    for session in candidates:
        wanted = now + _MARGIN + session.time_limit + STOP_ALLOWANCE
        if overrun := wanted - _end_of_gap(snapshot, session, wanted, now):
            with locked_if_free([session.volume.project_id]) as held:
                if held and (current := slow.filter(pk=session.pk).first()):
                    _shorten(current, int((session.time_limit - overrun).total_seconds()))
                    changed = True
    return changed


def _slow(now: datetime) -> SessionQuerySet:
    return Session.objects.filter(state=State.STARTING, placed_at__lt=now - START_ALLOWANCE + _MARGIN)


def _end_of_gap(snapshot: scheduling.Snapshot, session: Session, wanted: datetime, now: datetime) -> datetime:
    host = str(session.host)
    firm = (each for each in snapshot.queue if each.rank is not None)
    here = scheduling.Snapshot(
        hosts=[each for each in snapshot.hosts if each.name == host],
        live=[
            replace(each, end=now) if each.session_id == session.id else each
            for each in snapshot.live
            if each.slot.host == host
        ],
        queue=[each for each in firm if each.created_at < session.created_at],
        windows=[window for window in snapshot.windows if window.host == host],
    )
    return scheduling.latest_end(here, session.id, wanted, now)


def _shorten(session: Session, seconds: int) -> None:
    if seconds < MIN_TIME_LIMIT_SECONDS:
        message = "Its set-up took all the time before the machine was promised elsewhere; start it again."
        begin_stop(session, EndReason.SETUP_FAILED, message)
        return
    if session.time_limit_seconds == session.asked_seconds:
        record("session.shortened", session=session, host=session.host, asked=session.asked_seconds)
    message = (
        f"Its set-up was slow, so its time limit is now {duration(seconds)}: "
        "after that, the machine has been promised elsewhere."
    )
    update_session(session, time_limit_seconds=seconds, message=message)
