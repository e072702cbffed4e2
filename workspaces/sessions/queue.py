"""Carry out the scheduler's plan."""

from collections import defaultdict
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import F
from django.utils import timezone

from workspaces import scheduling
from workspaces.changes import notifications
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.models import Host, Installation, IpuHold, Session, State, Workspace
from workspaces.protocol import EndReason
from workspaces.scheduling.planner import BOOKED_DEPTH
from workspaces.sessions.ending import OUT_OF_QUEUE, end
from workspaces.sessions.snapshot import Fleet, Row
from workspaces.sessions.start_guarantees import hold_slow_starts_to_their_gaps
from workspaces.sessions.states import amend, change_state

Changes = frozenset[tuple[str, Any]]


@exclusive()
def advance_queue() -> None:
    """After any change that may let somebody start.

    A pass over a long queue is too dear to make inside every request, so that is left to the next sweep.
    """
    begin_offered()
    waiting = Session.objects.waiting()
    length = waiting.count()
    if length > BOOKED_DEPTH and Installation.current().is_being_swept(timezone.now()):
        waiting.filter(queue_position=None).update(queue_position=length, message="Waiting for a place.")
    else:
        plan_queue()


@exclusive()
def plan_queue() -> None:
    if not Session.objects.waiting().exists():
        return
    now = timezone.now()
    fleet = Fleet(now)
    if hold_slow_starts_to_their_gaps(fleet):
        fleet = Fleet(now)
    plan = scheduling.plan(fleet.snapshot(), now)
    alike: dict[Changes, list[UUID]] = defaultdict(list)
    outdated = False
    for row in fleet.waiting:
        decision = plan[row.id]
        if isinstance(decision, scheduling.Start):
            host = fleet.hosts[decision.slot.host]
            outdated |= not _place(Session.objects.get(pk=row.id), host, decision.slot.first_ipu, now)
        elif changes := _changes(row, decision):
            alike[changes].append(row.id)
    for changes, ids in alike.items():
        _note_waits(ids, dict(changes))
    begin_offered()
    if outdated:  # a workspace's two sessions were planned for different storage pools
        plan_queue()


def _place(session: Session, host: Host, first_ipu: int, now: datetime) -> bool:
    tied = Workspace.objects.filter(pk=session.workspace_id, storage_pool__in=["", host.storage_pool])
    if not tied.update(storage_pool=host.storage_pool):
        return False
    ipus = range(first_ipu, first_ipu + session.ipu_count)
    IpuHold.objects.bulk_create(IpuHold(host=host, ipu=ipu, session=session) for ipu in ipus)
    amend(
        session,
        **{**OUT_OF_QUEUE, "queue_position": 1},
        host=host,
        first_ipu=first_ipu,
        placed_at=now,
        placements=session.placements + 1,
        message="Your turn has come, and this session starts once the workspace's other session has stopped.",
    )
    record("session.placed", session=session, host=host, ipus=list(ipus))
    return True


def begin_offered() -> None:
    """Start the sessions that have their IPUs and no longer have another sandbox in their way."""
    in_the_way = Session.objects.with_sandbox().values("workspace")
    offered = Session.objects.placed().filter(state=State.QUEUED).exclude(workspace__in=in_the_way)
    begun = set()
    for session in offered.select_related("host").order_by("files_only"):
        if session.workspace_id in begun:
            end(session, EndReason.USER, "Your turn came, so the workspace started with its IPUs instead.")
        else:
            change_state(session, State.STARTING, message="", queue_position=None)
            begun.add(session.workspace_id)


def _changes(row: Row, wait: scheduling.Wait) -> Changes:
    """A position is given as a difference, so that all who merely move up together share one UPDATE."""
    planned = {
        "queue_rank": wait.rank,
        "message": wait.reason,
        "latest_start": wait.slot.start if wait.slot else None,
        "planned_host": wait.slot.host if wait.slot else "",
        "planned_first_ipu": wait.slot.first_ipu if wait.slot else 0,
        "waited": True,
    }
    changes = {name: value for name, value in planned.items() if getattr(row, name) != value}
    if row.queue_position is None:
        changes["queue_position"] = wait.position
    elif row.queue_position != wait.position:
        changes["moves_by"] = wait.position - row.queue_position
    return frozenset(changes.items())


def _note_waits(ids: list[UUID], fields: dict[str, Any]) -> None:
    if moves_by := fields.pop("moves_by", 0):
        fields["queue_position"] = F("queue_position") + moves_by
    Session.objects.filter(pk__in=ids).update(**fields)
    notifications.sessions_changed(*ids)
