"""Starting and stopping sessions."""

from django.utils import timezone

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.catalog.choices import (
    check_some_host_admits,
    choose_image,
    choose_machine_type,
    choose_time_limit,
)
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import Conflict, Forbidden, NotFound
from workspaces.models import Chore, Host, Session, State, Workspace
from workspaces.protocol import EndReason
from workspaces.quotas import allowances, ceilings
from workspaces.recipes.text import read_line
from workspaces.scheduling import Needs
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.models import SessionQuerySet
from workspaces.sessions.queue import advance_queue, plan_queue
from workspaces.sessions.start_guarantees import seconds_asked_for
from workspaces.sessions.states import amend
from workspaces.wording import GIB, duration

BEING_COPIED = "Its files are still being copied."
FILES_ONLY = {
    "files_only": True,
    "machine_type": "files",
    "ipu_count": 0,
    "cores": 1,
    "memory_bytes": 2 * GIB,
    "time_limit_seconds": 3600,
}


@exclusive()
def start(
    workspace: Workspace,
    *,
    actor: User,
    machine_type: str | None = None,
    time_limit_seconds: int | None = None,
) -> Session:
    """Start or queue. If the workspace is open without IPUs and need not wait, it switches at once."""
    workspace = _startable(workspace, actor)
    if current := _active(workspace).filter(files_only=False).first():
        _check_alike(current, machine_type, time_limit_seconds)
        return current

    choose_image(workspace.image_id)
    chosen = choose_machine_type(machine_type or workspace.machine_type_id, workspace.storage_pool)
    usual = min(workspace.time_limit_seconds, chosen.time_limit_seconds)
    seconds = choose_time_limit(usual if time_limit_seconds is None else time_limit_seconds, chosen)
    allowances.check_new_session(
        actor, workspace.project, ipus=chosen.ipus, seconds=seconds, now=timezone.now()
    )
    for unstarted in _active(workspace).filter(state=State.QUEUED):
        begin_stop(
            unstarted, EndReason.USER, f"{actor.get_username()} started the workspace instead.", actor=actor
        )
    session = _enqueue(
        workspace,
        actor,
        machine_type=chosen.name,
        ipu_count=chosen.ipus,
        cores=chosen.cores,
        memory_bytes=chosen.memory_bytes,
        time_limit_seconds=seconds,
    )
    if session.turn_offered:
        switch(workspace, actor=actor)
        session.refresh_from_db()
    return session


@exclusive()
def restart(session: Session, *, actor: User) -> Session:
    """Stop a session, and start one with its machine type and the time limit that was asked for."""
    allowed = choose_machine_type(session.machine_type, session.workspace.storage_pool).time_limit_seconds
    seconds = min(seconds_asked_for(session), allowed)
    stop(session.workspace, actor=actor)
    return start(
        session.workspace, actor=actor, machine_type=session.machine_type, time_limit_seconds=seconds
    )


@exclusive()
def open_files(workspace: Workspace, *, actor: User) -> Session:
    """Open without IPUs, whatever the quota. A session that is queued keeps its place."""
    workspace = _startable(workspace, actor)
    if current := _active(workspace).exclude(state=State.QUEUED, files_only=False).first():
        return current
    if workspace.chores.filter(kind=Chore.Kind.COPY).exists():
        raise Conflict("workspace_copying", BEING_COPIED, "Try again in a moment.")
    ceilings.check_new_files_session(actor)
    _follow_booking(workspace)
    session = _enqueue(workspace, actor, **FILES_ONLY)
    if not session.host:
        raise Conflict(
            "files_out_of_reach",
            "No host that could open the files has room, or is taking sessions, now.",
            "Try again later.",
        )
    return session


@exclusive()
def switch(workspace: Workspace, *, actor: User) -> None:
    """Take up a turn: stop the session without IPUs, so that the one with them can start."""
    permissions.require(actor, workspace.project_id)
    offered = _active(workspace).filter(files_only=False).placed().first()
    if offered is None:
        raise Conflict(
            "not_your_turn", "This workspace has no turn to take up.", "Start it, or keep waiting."
        )
    amend(offered, claimed_at=timezone.now())
    message = f"{actor.get_username()} switched to {offered.machine_type}."
    stop_all(_active(workspace).filter(files_only=True), EndReason.USER, message, actor=actor)


def stop(workspace: Workspace, *, actor: User) -> None:
    permissions.require(actor, workspace.project_id)
    stop_all(Session.objects.filter(workspace=workspace), EndReason.USER, actor=actor)


def stop_session(session: Session, *, actor: User) -> None:
    permissions.require(actor, session.workspace.project_id)
    stop_all(Session.objects.filter(pk=session.pk), EndReason.USER, actor=actor)


@exclusive()
def set_shared(session: Session, shared: bool, *, actor: User) -> None:
    """Let the project's editors into a session, and with it into its starter's home folder; or stop that."""
    permissions.require(actor, session.workspace.project_id)
    session.refresh_from_db()
    if session.user_id != actor.pk:
        starter = session.user.get_username()
        raise Forbidden(
            "not_the_starter", f"Only {starter}, who started the session, decides that.", "Ask them."
        )
    if session.has_ended:
        raise Conflict(
            "session_ended", "The session has ended.", "Start the workspace, and share that session."
        )
    if session.shared != shared:
        amend(session, shared=shared)
        record("session.shared" if shared else "session.unshared", actor=actor, session=session)


def read_reason(text: str) -> str:
    """An administrator's words to a session's owner."""
    return read_line(text, field="reason", limit=300)


def stop_as_admin(sessions: SessionQuerySet, *, actor: User | None, why: str = "") -> None:
    why = read_reason(why)
    stop_all(sessions, EndReason.ADMIN, f"An administrator stopped it: {why}" if why else "", actor=actor)


@exclusive()
def stop_all(sessions: SessionQuerySet, reason: EndReason, message: str = "", *, actor: User | None) -> None:
    for session in sessions.live().select_related("host"):
        begin_stop(session, reason, message, actor=actor)
    advance_queue()


def claim(session: Session) -> None:
    """Somebody has reached Jupyter, so the turn is taken up."""
    Session.objects.filter(pk=session.pk, claimed_at__isnull=True).update(claimed_at=timezone.now())


def join_queue(workspace: Workspace, user: User, **fields: object) -> Session:
    """The caller advances the queue."""
    copying = workspace.chores.filter(kind=Chore.Kind.COPY).exists()
    fields |= {
        "message": BEING_COPIED * copying,
        "source_checked": workspace.filled or not workspace.repository,
    }
    session = Session.objects.create(workspace=workspace, user=user, **fields)
    _follow_project(workspace, session)
    record("session.queued", actor=user, session=session, machine_type=session.machine_type)
    return session


def _follow_project(workspace: Workspace, session: Session) -> None:
    """A workspace with no files yet goes where its project's /storage is, if it can start there."""
    pool, now = workspace.project.storage_pool, timezone.now()
    if pool and not workspace.storage_pool:
        needs = Needs(
            session.ipu_count,
            session.cores,
            session.memory_bytes,
            pod_size=workspace.machine_type.ipus,
            isolation=not session.user.is_superuser,
        )
        machines = (host.as_machine(now) for host in Host.objects.joined().filter(storage_pool=pool))
        if any(machine.could_hold(needs) and not machine.unavailable for machine in machines):
            Workspace.objects.filter(pk=workspace.pk).update(storage_pool=pool)


def _follow_booking(workspace: Workspace) -> None:
    """Its first files must land where its turn will be, or it would lose the start that it was promised."""
    booked = (
        Host.objects.joined().filter(name__in=workspace.sessions.waiting().values("planned_host")).first()
    )
    if booked and not workspace.storage_pool:
        workspace.storage_pool = booked.storage_pool
        workspace.save(update_fields=["storage_pool"])


def _startable(workspace: Workspace, actor: User) -> Workspace:
    current = Workspace.objects.kept().select_related("project").filter(pk=workspace.pk).first()
    if current is None:
        raise NotFound("workspace")
    permissions.require(actor, current.project_id)
    check_some_host_admits(actor, current.storage_pool)
    if current.moves.filter(ended_at__isnull=True).exists():
        raise Conflict(
            "workspace_moving", "The workspace's files are being moved.", "Start it when the move has ended."
        )
    return current


def _active(workspace: Workspace) -> SessionQuerySet:
    return Session.objects.live().filter(workspace=workspace).exclude(state=State.STOPPING)


def _check_alike(current: Session, machine_type: str | None, seconds: int | None) -> None:
    asked_seconds = seconds_asked_for(current)
    same_machine = (machine_type or current.machine_type).lower() == current.machine_type.lower()
    if not same_machine or seconds not in (None, asked_seconds):
        raise Conflict(
            "already_started",
            f"The workspace is already {current.state} on {current.machine_type} "
            f"for {duration(asked_seconds)}.",
            "Stop it first, or extend the session.",
        )


def _enqueue(workspace: Workspace, actor: User, **fields: object) -> Session:
    session = join_queue(workspace, actor, **fields)
    if session.files_only:
        plan_queue()
    else:
        advance_queue()
    session.refresh_from_db()
    return session
