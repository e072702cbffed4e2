"""What follows from time passing. Hosts keep deadlines themselves; this covers what they cannot."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from workspaces.changes.locks import exclusive
from workspaces.jobs import workers
from workspaces.models import Chore, Host, Installation, Session, State
from workspaces.policy import PRESUMED_GONE_AFTER, policy
from workspaces.protocol import EndReason
from workspaces.sessions.ending import begin_stop, end, requeue
from workspaces.sessions.queue import begin_offered, plan_queue
from workspaces.sessions.snapshot import HELD_UP, STOP_ALLOWANCE, held_up
from workspaces.storage import trash
from workspaces.wording import duration

SWEEP_SECONDS = 3


@exclusive()
def sweep() -> None:
    now = timezone.now()
    unheard = {host.id for host in Host.objects.all() if host.is_silent(now)}
    silent = unheard if _was_listening(now) else set()
    untroubled = Q(state=State.RUNNING, unobservable=False, deadline__gt=now) & ~Q(host__in=silent)
    taken_up = Q(waited=False) | Q(claimed_at__isnull=False)
    for session in Session.objects.placed().exclude(untroubled & taken_up).select_related("host"):
        if session.host_id in silent and not session.ordered:
            requeue(session, "Its host stopped answering before it started.")
        elif (session.host_id in silent or session.unobservable) and now > _gone_by(session, now):
            end(session, EndReason.HOST_LOST)
        elif overdue := _overdue(session, now, host_answers=session.host_id not in unheard):
            begin_stop(session, *overdue)
    for session in held_up(Session.objects.placed().filter(state=State.QUEUED), silent):
        requeue(session, HELD_UP)
    waiting = Session.objects.waiting()
    waiting.filter(checking_host__in=silent).update(checking_host=None)
    waiting.filter(leaving_host__in=silent).update(leaving_host=None)
    Chore.objects.filter(host__in=silent, kind=Chore.Kind.PACK).update(host=None)  # it only reads
    trash.purge_expired(now)
    workers.advance()
    begin_offered()
    plan_queue()


def _was_listening(now: datetime) -> bool:
    """After the control plane's own outage every host looks silent, until it has had time to report."""
    installation = Installation.current()
    silence = timedelta(seconds=policy.host_silence_seconds)
    since = installation.sweeping_since
    if not since or not installation.is_being_swept(now):
        since = now
    Installation.objects.update(swept_at=now, sweeping_since=since)
    return now - since >= silence


def _gone_by(session: Session, now: datetime) -> datetime:
    """When the sandbox must have ended itself, wherever it had got to when it was last seen."""
    ready_by = session.ready_at or (session.placed_at or now) + timedelta(seconds=policy.start_limit_seconds)
    return ready_by + session.time_limit + PRESUMED_GONE_AFTER


def _overdue(session: Session, now: datetime, *, host_answers: bool) -> tuple[EndReason, str] | None:
    def past(moment: datetime | None, seconds: float) -> bool:
        return moment is not None and now - moment > timedelta(seconds=seconds)

    if session.state == State.STARTING and past(session.placed_at, policy.start_limit_seconds):
        limit = duration(policy.start_limit_seconds)
        return EndReason.SETUP_FAILED, f"It was not ready after {limit}; its log shows how far it got."
    if (
        session.state == State.RUNNING
        and host_answers
        and past(session.granted_until, STOP_ALLOWANCE.seconds)
    ):
        return EndReason.TIME_LIMIT, ""
    turn_came = session.placed_at if session.turn_offered else session.ready_at
    if session.waited and not session.claimed_at and past(turn_came, policy.claim_limit_seconds):
        return EndReason.UNCLAIMED, ""
    return None
