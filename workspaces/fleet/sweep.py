"""What follows from time passing. Hosts keep deadlines themselves; this covers what they cannot.

Each row is handled in a transaction of its own, so one that fails holds up no other.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from workspaces.changes.failures import failure_logged
from workspaces.changes.locks import locked
from workspaces.deployments import lifecycle
from workspaces.jobs import workers
from workspaces.models import Host, Installation, QueueEntry, Session, State, StorageTask
from workspaces.policy import PRESUMED_GONE_AFTER, policy
from workspaces.projects import trash as project_trash
from workspaces.protocol import EndReason
from workspaces.reservations import actions as reservations
from workspaces.sessions.ending import begin_stop, end, requeue
from workspaces.sessions.models import SessionQuerySet
from workspaces.sessions.queue import begin_offered, plan_queue, update_entries
from workspaces.sessions.snapshot import HELD_UP, STOP_ALLOWANCE, held_up
from workspaces.storage import storage_tasks, trash
from workspaces.usage import fleet_samples, totals
from workspaces.wording import duration

SWEEP_SECONDS = 3

Action = Callable[[], None]


def sweep() -> None:
    """End what is overdue, take work back from silent hosts, and plan the queue."""
    now = timezone.now()
    unheard = {host.id for host in Host.objects.in_fleet() if host.is_silent(now)}
    silent = unheard if _was_listening(now) else set()
    if Session.objects.live().exists():
        _for_each(_troubled(now, silent), lambda session: _action_for(session, now, unheard, silent))
        _for_each(held_up(Session.objects.offered(), silent), lambda each: partial(requeue, each, HELD_UP))
    if silent:
        _take_work_back(silent)
    trash.purge_expired(now)
    workers.advance()
    for step in (
        project_trash.purge_expired,
        reservations.release_unclaimed,
        lifecycle.advance,
        begin_offered,
        plan_queue,
        lifecycle.renew_leases,  # once all who wait have been promised a start
        totals.roll_up,
        fleet_samples.sample_fleet,
    ):
        with failure_logged(f"The sweep's {step.__name__}"):
            step()


def _was_listening(now: datetime) -> bool:
    """Note this sweep, and say whether there have been sweeps for long enough to call a host silent.

    After the control plane's own outage every host looks silent, until it has had time to report.
    """
    installation = Installation.current()
    since = installation.sweeping_since
    if not since or not installation.is_being_swept(now):
        since = now
    Installation.objects.update(swept_at=now, sweeping_since=since)
    return now - since >= timedelta(seconds=policy.host_silence_seconds)


def _troubled(now: datetime, silent: set[UUID]) -> SessionQuerySet:
    """Select the placed sessions that may be overdue, which is few of them."""
    in_order = Q(state=State.RUNNING, allocation__unobservable=False, deadline__gt=now) & ~Q(host__in=silent)
    taken_up = Q(waited=False) | Q(claimed_at__isnull=False)
    return Session.objects.placed().exclude(in_order & taken_up)


def _for_each(sessions: SessionQuerySet, action_for: Callable[[Session], Action | None]) -> None:
    """Carry out what is due for each session. One with something due is read again under its lock."""
    sessions = sessions.select_related("host", "allocation", "volume").order_by()
    for session in sessions:
        with failure_logged(f"Sweeping session {session.id}"):
            if not action_for(session):
                continue
            with locked(projects=[session.volume.project_id]):
                current = sessions.filter(pk=session.pk).first()
                if current and (action := action_for(current)):
                    action()


def _action_for(session: Session, now: datetime, unheard: set[UUID], silent: set[UUID]) -> Action | None:
    def past(moment: datetime | None, seconds: float) -> bool:
        return moment is not None and now - moment > timedelta(seconds=seconds)

    host_is_silent = session.host_id in silent
    if host_is_silent and not session.is_ordered:
        return partial(requeue, session, "Its host stopped answering before it started.")
    if (host_is_silent or session.allocation.unobservable) and now > _gone_by(session, now):
        return partial(end, session, EndReason.HOST_LOST)
    if session.state == State.STARTING and past(session.placed_at, policy.start_limit_seconds):
        message = (
            f"It was not ready after {duration(policy.start_limit_seconds)}; its log shows how far it got."
        )
        return partial(begin_stop, session, EndReason.SETUP_FAILED, message)
    if session.state == State.STOPPING:
        return None
    if session.host_id not in unheard and past(session.granted_until, STOP_ALLOWANCE.seconds):
        return partial(begin_stop, session, EndReason.TIME_LIMIT)
    turn_came = session.placed_at if session.turn_offered else session.ready_at
    if session.waited and not session.claimed_at and past(turn_came, policy.claim_limit_seconds):
        return partial(begin_stop, session, EndReason.UNCLAIMED)
    return None


def _gone_by(session: Session, now: datetime) -> datetime:
    """Find when the sandbox must have ended itself, wherever it had got to when it was last seen."""
    ready_by = session.ready_at or (session.placed_at or now) + timedelta(seconds=policy.start_limit_seconds)
    return ready_by + session.time_limit + PRESUMED_GONE_AFTER


def _take_work_back(silent: set[UUID]) -> None:
    """Free for other hosts what silent ones were checking, giving back or packing."""
    update_entries(QueueEntry.objects.filter(checking_host__in=silent), checking_host=None)
    update_entries(QueueEntry.objects.filter(leaving_host__in=silent), leaving_host=None)
    packing = StorageTask.objects.filter(host__in=silent, kind__in=storage_tasks.DOWNLOADS)
    for task_id in packing.values_list("pk", flat=True):
        packing.filter(pk=task_id).update(host=None)
