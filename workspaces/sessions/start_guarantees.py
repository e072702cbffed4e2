"""A session that was let in ahead of somebody pays for its own slow set-up, so that their start holds."""

from dataclasses import replace
from datetime import datetime, timedelta

from workspaces import scheduling
from workspaces.changes.audit import record
from workspaces.models import Session, State
from workspaces.policy import MIN_TIME_LIMIT_SECONDS
from workspaces.protocol import EndReason
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.snapshot import START_ALLOWANCE, STOP_ALLOWANCE, Fleet
from workspaces.sessions.states import amend
from workspaces.wording import duration

# It may become ready at any time until the next sweep.
_MARGIN = timedelta(seconds=5)
_SHORTENED = "session.shortened"


def hold_slow_starts_to_their_gaps(fleet: Fleet) -> bool:
    """Says whether any changed. A job is spared, as it cannot do its work in less time."""
    now = fleet.now
    slow = Session.objects.filter(
        state=State.STARTING,
        worker=None,
        files_only=False,
        placed_at__lt=now - START_ALLOWANCE + _MARGIN,
        host__name__in={row.planned_host for row in fleet.waiting},
    )
    heard = [each for each in slow.select_related("host") if each.host and not each.host.is_silent(now)]
    if not heard:
        return False
    snapshot, changed = fleet.snapshot(), False
    for session in heard:
        wanted = now + _MARGIN + session.time_limit + STOP_ALLOWANCE
        if overrun := wanted - _end_of_gap(snapshot, session, wanted, now):
            _shorten(session, int((session.time_limit - overrun).total_seconds()))
            changed = True
    return changed


def seconds_asked_for(session: Session) -> int:
    """Its time limit before it was shortened or extended."""
    shortened = session.events.filter(kind=_SHORTENED).first()
    return shortened.data["asked"] if shortened else session.time_limit_seconds - session.extended_seconds


def _end_of_gap(snapshot: scheduling.Snapshot, session: Session, wanted: datetime, now: datetime) -> datetime:
    host = str(session.host)
    firm = (each for each in snapshot.queue if each.rank is not None)
    here = scheduling.Snapshot(
        machines=[each for each in snapshot.machines if each.name == host],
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
    if not session.events.filter(kind=_SHORTENED).exists():
        record(_SHORTENED, session=session, host=session.host, asked=session.time_limit_seconds)
    message = (
        f"Its set-up was slow, so its time limit is now {duration(seconds)}: "
        "somebody who asked earlier has been promised the machine."
    )
    amend(session, time_limit_seconds=seconds, message=message)
