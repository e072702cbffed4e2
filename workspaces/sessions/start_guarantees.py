"""A session that was let in ahead of somebody pays for its own slow set-up, so that their start holds."""

from dataclasses import replace
from datetime import datetime, timedelta

from workspaces import scheduling
from workspaces.changes.audit import record
from workspaces.changes.locks import locked_if_free
from workspaces.models import Session, State
from workspaces.policy import MIN_TIME_LIMIT_SECONDS
from workspaces.protocol import EndReason
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.snapshot import START_ALLOWANCE, STOP_ALLOWANCE, FleetState
from workspaces.sessions.states import update_session
from workspaces.wording import duration

# It may become ready at any time until the next sweep.
_MARGIN = timedelta(seconds=5)


def shorten_slow_starts(fleet: FleetState) -> bool:
    """Cut the time limits of slow starts to the gaps that they were let into. Say whether any changed."""
    now = fleet.now
    awaited = {row.planned_host for row in fleet.waiting} & set(fleet.hosts)
    answering = [fleet.hosts[name] for name in awaited if not fleet.hosts[name].is_silent(now)]
    slow = Session.objects.filter(
        state=State.STARTING, placed_at__lt=now - START_ALLOWANCE + _MARGIN, host__in=answering
    ).select_related("host", "volume")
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
    )
    return scheduling.latest_end(here, session.id, wanted, now)


def _shorten(session: Session, seconds: int) -> None:
    if seconds < MIN_TIME_LIMIT_SECONDS:
        message = "Its set-up took all the time before a start promised to somebody else; start it again."
        begin_stop(session, EndReason.SETUP_FAILED, message)
        return
    if session.time_limit_seconds == session.asked_seconds:
        record("session.shortened", session=session, host=session.host, asked=session.asked_seconds)
    message = (
        f"Its set-up was slow, so its time limit is now {duration(seconds)}: "
        "somebody who asked earlier has been promised the machine."
    )
    update_session(session, time_limit_seconds=seconds, message=message)
