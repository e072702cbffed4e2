"""Show the scheduler the fleet, and carry out its plan."""

from datetime import datetime, timedelta

from django.utils import timezone

from workspaces import news, scheduling
from workspaces.lifecycle.changes import amend, change_state, exclusive, record
from workspaces.lifecycle.release import OUT_OF_QUEUE, end
from workspaces.models import Host, IpuHold, Session, State, Workspace
from workspaces.policy import policy
from workspaces.protocol import EndReason

# What a plan allows beside a session's time limit. One that takes longer moves latest starts by as much.
START_ALLOWANCE = timedelta(seconds=30)
STOP_ALLOWANCE = timedelta(seconds=15)

_QUEUE_FIELDS = [
    "queue_position",
    "queue_rank",
    "latest_start",
    "planned_host",
    "planned_first_ipu",
    "message",
]


@exclusive()
def advance_queue() -> None:
    _begin_offered()
    if not Session.objects.waiting().exists():
        return
    now = timezone.now()
    fleet = Fleet(now)
    moved, outdated = [], False
    for session_id, decision in scheduling.plan(fleet.snapshot(), now).items():
        session = fleet.waiting[session_id]
        if isinstance(decision, scheduling.Start):
            outdated |= not _place(session, fleet.hosts[decision.slot.host], decision.slot.first_ipu, now)
        elif _note_wait(session, decision):
            moved.append(session)
    Session.objects.bulk_update(moved, [*_QUEUE_FIELDS, "waited"], batch_size=200)
    news.sessions_changed(*(session.id for session in moved))
    _begin_offered()
    if outdated:  # a workspace's two sessions were planned for different storage pools
        advance_queue()


class Fleet:
    """The rows behind a snapshot."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.hosts = {host.name: host for host in Host.objects.joined()}
        live = list(Session.objects.live().select_related("workspace__machine_type", "host").order_by())
        self.placed = [session for session in live if session.host]
        self.waiting = {each.id: each for each in live if not each.host and not each.leaving_host_id}

    def snapshot(self) -> scheduling.Snapshot:
        return scheduling.Snapshot(
            machines=[host.as_machine(self.now) for host in self.hosts.values()],
            live=[self._booking(session) for session in self.placed],
            queue=[self._request(session) for session in self.waiting.values()],
        )

    def _booking(self, session: Session) -> scheduling.Booking:
        slot = scheduling.Slot(str(session.host), session.first_ipu, self.now)
        return scheduling.Booking(session.id, session.user_id, _needs(session), slot, self._free_by(session))

    def _free_by(self, session: Session) -> datetime:
        if session.granted_until:
            return max(session.granted_until, self.now) + STOP_ALLOWANCE
        ready_by = (session.placed_at or self.now) + START_ALLOWANCE
        if session.turn_offered and session.waited:
            ready_by += timedelta(seconds=policy.claim_limit_seconds)
        return max(ready_by, self.now) + session.time_limit + STOP_ALLOWANCE

    def _request(self, session: Session) -> scheduling.Request:
        start = session.latest_start
        return scheduling.Request(
            session_id=session.id,
            user=session.user_id,
            needs=_needs(session),
            span=START_ALLOWANCE + session.time_limit + STOP_ALLOWANCE,
            created_at=session.created_at,
            rank=session.queue_rank,
            slot=scheduling.Slot(session.planned_host, session.planned_first_ipu, start) if start else None,
        )


def _needs(session: Session) -> scheduling.Needs:
    workspace = session.workspace
    if session.files_only:  # it takes no share, so that a full host still lets people reach their files
        pod_size = 0 if workspace.storage_pool else workspace.machine_type.ipus
        return scheduling.Needs(0, 0, 0, workspace.storage_pool, pod_size)
    return scheduling.Needs(session.ipu_count, session.cores, session.memory_bytes, workspace.storage_pool)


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


def _begin_offered() -> None:
    in_the_way = Session.objects.with_sandbox().values("workspace")
    offered = Session.objects.placed().filter(state=State.QUEUED).exclude(workspace__in=in_the_way)
    begun = set()
    for session in offered.select_related("host").order_by("files_only"):
        if session.workspace_id in begun:
            end(session, EndReason.USER, "Your turn came, so the workspace started with its IPUs instead.")
        else:
            change_state(session, State.STARTING, message="", queue_position=None)
            begun.add(session.workspace_id)


def _note_wait(session: Session, wait: scheduling.Wait) -> bool:
    """Copy the decision to the session, unsaved, and say whether that changed it."""
    before = [getattr(session, name) for name in _QUEUE_FIELDS]
    session.queue_position, session.queue_rank, session.message = wait.position, wait.rank, wait.reason
    session.latest_start = wait.slot.start if wait.slot else None
    session.planned_host = wait.slot.host if wait.slot else ""
    session.planned_first_ipu = wait.slot.first_ipu if wait.slot else 0
    session.waited = True
    return before != [getattr(session, name) for name in _QUEUE_FIELDS]
