"""Planning the queue, and carrying the plan out.

A plan is made from a snapshot, with no lock held. The placement lock is then taken only to check that no
other plan came between, and to write this one. Whoever holds that lock never waits for another: sessions
of a project that somebody is changing are left for the next plan.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet
from django.utils import timezone

from workspaces import scheduling
from workspaces.changes import notifications
from workspaces.changes.audit import record
from workspaces.changes.locks import locked_if_free, placement_locked
from workspaces.models import (
    Allocation,
    Host,
    Installation,
    IpuHold,
    Placement,
    QueueEntry,
    Session,
    State,
    Volume,
)
from workspaces.protocol import EndReason
from workspaces.scheduling import planner
from workspaces.sessions.ending import end
from workspaces.sessions.snapshot import FleetState, Row, time_limit_within
from workspaces.sessions.start_guarantees import may_overrun_a_window, shorten_slow_starts
from workspaces.sessions.states import change_state, update_session
from workspaces.wording import duration

Changes = frozenset[tuple[str, Any]]

_TURN_HAS_COME = "Your turn has come, and this session starts once the workspace's other session has stopped."


@dataclass
class _Plan:
    """What is to be written."""

    starts: list[tuple[Row, Host, scheduling.Start]] = field(default_factory=list)
    waits: list[tuple[Row, Changes]] = field(default_factory=list)


def advance_queue() -> None:
    """Start whoever can. Call it after any change that may let somebody, and take no lock after it."""
    begin_offered()
    if not _is_left_to_the_sweep():
        plan_queue()


def _is_left_to_the_sweep() -> bool:
    """Say whether the queue is too long to plan inside every request."""
    is_long = QueueEntry.objects.count() > planner.BOOKED_DEPTH
    return is_long and Installation.current().is_being_swept(timezone.now())


def plan_queue() -> None:
    """Plan the whole queue, place those whose turn has come, and tell the rest where they stand."""
    version = Placement.current().version
    plan = _make_plan()
    # Also for an empty plan: somebody may be joining the queue now, with a snapshot from before our change.
    with placement_locked(version) as plan_holds:
        if not plan_holds:
            plan = _make_plan()
        while not _carry_out(plan):
            plan = _make_plan()


def begin_offered() -> None:
    """Start the sessions that have their IPUs, and no longer have another sandbox in their way."""
    if not Session.objects.offered().exists():  # which is usual, and far cheaper to ask
        return
    in_the_way = Session.objects.with_sandbox().values("volume")
    ready = Session.objects.offered().exclude(volume__in=in_the_way)
    if not (projects := ready.project_ids()):
        return
    with locked_if_free(projects) as held:
        sessions = ready.filter(volume__project__in=held).select_related("host")
        begun = set()
        for session in sorted(sessions, key=lambda each: not each.rules.waits_for_a_turn):
            if session.volume_id in begun:
                end(
                    session, EndReason.USER, "Your turn came, so the workspace started with its IPUs instead."
                )
            else:
                message = "" if session.message == _TURN_HAS_COME else session.message
                change_state(session, State.STARTING, message=message)
                begun.add(session.volume_id)


def update_entries(entries: QuerySet[QueueEntry], **fields: object) -> int:
    """Change queue entries outside any transaction, and count them.

    It goes one at a time, as an UPDATE of several could deadlock with a plan that is being written.
    """
    return sum(entries.filter(pk=pk).update(**fields) for pk in entries.values_list("pk", flat=True))


def _make_plan() -> _Plan:
    plan = _Plan()
    now = timezone.now()
    if not QueueEntry.objects.exists() and not may_overrun_a_window(now):
        return plan
    fleet = FleetState(now)
    if shorten_slow_starts(fleet):
        fleet = FleetState(now)
    decisions = scheduling.plan(fleet.snapshot(), now)
    for row in fleet.waiting:
        decision = decisions[row.id]
        if isinstance(decision, scheduling.Start):
            plan.starts.append((row, fleet.hosts[decision.slot.host], decision))
        elif changes := _changes(row, decision):
            plan.waits.append((row, changes))
    return plan


def _carry_out(plan: _Plan) -> bool:
    """Write a plan. Say False if part of it no longer fits, so that another is needed."""
    projects = {row.project_id for row, _, _ in plan.starts} | {row.project_id for row, _ in plan.waits}
    if not projects:
        return True
    fits, now = True, timezone.now()
    with locked_if_free(projects) as held:
        for row, host, start in plan.starts:
            if row.project_id in held:
                fits &= _place(row, host, start, now)
        alike: dict[Changes, list[UUID]] = defaultdict(list)
        for row, changes in plan.waits:
            if row.project_id in held:
                alike[changes].append(row.id)
        for changes, ids in alike.items():
            _note_waits(ids, dict(changes))
        if plan.starts:
            begin_offered()
    return fits


def _place(row: Row, host: Host, start: scheduling.Start, now: datetime) -> bool:
    session, first_ipu = Session.objects.waiting().filter(pk=row.id).first(), start.slot.first_ipu
    if session is None:  # it left the queue after the snapshot
        return False
    volume = Volume.objects.filter(pk=session.volume_id, storage_pool__in=["", host.storage_pool])
    if not volume.update(storage_pool=host.storage_pool):  # its other session has just gone to another pool
        return False
    ipus = range(first_ipu, first_ipu + session.ipu_count)
    QueueEntry.objects.filter(session=session).delete()
    Allocation.objects.create(session=session, host=host, first_ipu=first_ipu)
    IpuHold.objects.bulk_create(IpuHold(host=host, ipu=ipu, session=session) for ipu in ipus)
    update_session(
        session, host=host, placed_at=now, placements=session.placements + 1, message=_TURN_HAS_COME
    )
    record("session.placed", session=session, host=host, ipus=list(ipus))
    if start.cut:
        _cut(session, start.cut, row.project_id)
    return True


def _cut(session: Session, cut: scheduling.Cut, project_id: UUID) -> None:
    seconds, why = time_limit_within(cut.span), "its IPUs are then reserved for another project"
    if cut.by.closes_host:
        why = "its host then closes for maintenance"
    elif cut.by.project == project_id:
        why = "the project's reservation then ends"
    message = f"It gets {duration(seconds)} of the {duration(session.asked_seconds)} asked for: {why}."
    update_session(session, time_limit_seconds=seconds, message=message)
    record("session.shortened", session=session, host=session.host, asked=session.asked_seconds)


def _changes(row: Row, wait: scheduling.Wait) -> Changes:
    """Find what is new. A position is given as a difference, so all who move up together share one UPDATE."""
    planned = {
        "rank": wait.rank,
        "latest_start": wait.slot.start if wait.slot else None,
        "planned_host": wait.slot.host if wait.slot else "",
        "planned_first_ipu": wait.slot.first_ipu if wait.slot else 0,
    }
    changes: dict[str, Any] = {name: value for name, value in planned.items() if getattr(row, name) != value}
    if row.position is None:
        changes["position"] = wait.position
    elif row.position != wait.position:
        changes["moves_by"] = wait.position - row.position
    if row.message != wait.reason or not row.waited:
        changes["reason"] = wait.reason
    return frozenset(changes.items())


def _note_waits(ids: list[UUID], fields: dict[str, Any]) -> None:
    if reason := fields.pop("reason", ""):
        Session.objects.waiting().filter(pk__in=ids).update(message=reason, waited=True)
    if moves_by := fields.pop("moves_by", 0):
        fields["position"] = F("position") + moves_by
    if fields:
        QueueEntry.objects.filter(pk__in=ids).update(**fields)
    notifications.sessions_changed(*ids)
