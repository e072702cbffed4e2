"""What people do with a workspace's sessions: start, stop, switch and share."""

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
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Forbidden, NotFound
from workspaces.models import Host, QueueEntry, Session, State, Volume, Workspace
from workspaces.protocol import EndReason
from workspaces.recipes.text import read_line
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.joining import BEING_COPIED, SessionRequest, join_queue
from workspaces.sessions.kinds import Kind
from workspaces.sessions.models import SessionQuerySet
from workspaces.sessions.queue import advance_queue, plan_queue
from workspaces.sessions.states import update_session
from workspaces.wording import GIB, duration

FILES_SESSION = SessionRequest(Kind.FILES, ipus=0, cores=1, memory_bytes=2 * GIB, seconds=3600)


def start(
    workspace: Workspace,
    *,
    actor: User,
    machine_type: str | None = None,
    time_limit_seconds: int | None = None,
) -> Session:
    """Start a workspace, or queue it. If it is open without IPUs and need not wait, it switches at once."""
    with locked(users=[actor.pk], projects=[workspace.project_id]):
        workspace = _startable(workspace, actor)
        active = list(workspace.sessions.active())
        if current := next((each for each in active if each.kind == Kind.NOTEBOOK), None):
            _check_alike(current, machine_type, time_limit_seconds)
            return current

        request = _notebook_request(workspace, machine_type, time_limit_seconds)
        for unstarted in (each for each in active if each.state == State.QUEUED):
            message = f"{actor.get_username()} started the workspace instead."
            begin_stop(unstarted, EndReason.USER, message, actor=actor)
        session = join_queue(workspace, actor, request)
        advance_queue()
        if (session := _reread(session)).turn_offered:
            switch(workspace, actor=actor)
            session = _reread(session)
        return session


def restart(session: Session, *, actor: User) -> Session:
    """Stop a session, and start one with its machine type and the time limit that was asked for."""
    workspace = session.workspace
    with locked(users=[actor.pk], projects=[workspace.project_id]):
        allowed = choose_machine_type(session.machine_type, workspace.storage_pool).time_limit_seconds
        seconds = min(session.asked_seconds, allowed)
        stop(workspace, actor=actor)
        return start(workspace, actor=actor, machine_type=session.machine_type, time_limit_seconds=seconds)


def open_files(workspace: Workspace, *, actor: User) -> Session:
    """Open a workspace without IPUs, whatever the quota. A session that is queued keeps its place."""
    with locked(users=[actor.pk], projects=[workspace.project_id]):
        workspace = _startable(workspace, actor)
        if current := workspace.sessions.active().exclude(state=State.QUEUED, kind=Kind.NOTEBOOK).first():
            return current
        if workspace.awaits_its_copy():
            raise Conflict("workspace_copying", BEING_COPIED, "Try again in a moment.")
        _follow_booking(workspace)
        session = join_queue(workspace, actor, FILES_SESSION)
        plan_queue()
        if not (session := _reread(session)).host:
            raise Conflict(
                "files_out_of_reach",
                "No host that could open the files has room, or is taking sessions, now.",
                "Try again later.",
            )
        return session


def switch(workspace: Workspace, *, actor: User) -> None:
    """Take up a turn: stop the session without IPUs, so that the one with them can start."""
    with locked(projects=[workspace.project_id]):
        permissions.require_use(actor, workspace)
        active = workspace.sessions.active()
        offered = active.filter(kind=Kind.NOTEBOOK).placed().first()
        if offered is None:
            raise Conflict(
                "not_your_turn", "This workspace has no turn to take up.", "Start it, or keep waiting."
            )
        update_session(offered, claimed_at=timezone.now())
        message = f"{actor.get_username()} switched to {offered.machine_type}."
        stop_all(active.filter(kind=Kind.FILES), EndReason.USER, message, actor=actor)


def stop(workspace: Workspace, *, actor: User) -> None:
    """Stop a workspace's sessions, and take it out of the queue."""
    permissions.require_use(actor, workspace)
    stop_all(Session.objects.filter(volume=workspace), EndReason.USER, actor=actor)


def stop_session(session: Session, *, actor: User) -> None:
    """Stop one session, where a workspace may have two."""
    permissions.require_use(actor, session.volume)
    stop_all(Session.objects.filter(pk=session.pk), EndReason.USER, actor=actor)


def stop_as_admin(sessions: SessionQuerySet, *, actor: User | None, why: str = "") -> None:
    """Stop anybody's sessions, and tell their owners why."""
    why = read_reason(why)
    stop_all(sessions, EndReason.ADMIN, f"An administrator stopped it: {why}" if why else "", actor=actor)


def stop_all(sessions: SessionQuerySet, reason: EndReason, message: str = "", *, actor: User | None) -> None:
    """Stop those of the sessions that are live. It checks no permission."""
    projects = sessions.live().project_ids()
    with locked(projects=projects):
        for session in (
            sessions.live().filter(volume__project__in=projects).select_related("host", "allocation")
        ):
            begin_stop(session, reason, message, actor=actor)
    advance_queue()


def set_shared(session: Session, shared: bool, *, actor: User) -> None:
    """Let the project's editors into a session, and with it into its starter's home folder; or stop that."""
    project_id = session.volume.project_id
    with locked(projects=[project_id]):
        permissions.require_use(actor, session.volume)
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
            update_session(session, shared=shared)
            record("session.shared" if shared else "session.unshared", actor=actor, session=session)


def claim(session: Session) -> None:
    """Note that somebody has reached Jupyter, so that the turn is taken up."""
    Session.objects.filter(pk=session.pk, claimed_at__isnull=True).update(claimed_at=timezone.now())


def read_reason(text: str) -> str:
    """Check an administrator's words to a session's owner."""
    return read_line(text, field="reason", limit=300)


def _startable(workspace: Workspace, actor: User) -> Workspace:
    """Read the workspace afresh, and refuse if this person cannot start it now."""
    current = Workspace.objects.kept().select_related("project").filter(pk=workspace.pk).first()
    if current is None:
        raise NotFound("workspace")
    permissions.require_use(actor, current)
    check_some_host_admits(actor, current.storage_pool)
    if current.storage_pool and current.is_being_moved():
        raise Conflict(
            "workspace_moving", "The workspace's files are being moved.", "Start it when the move has ended."
        )
    return current


def _notebook_request(workspace: Workspace, machine_type: str | None, seconds: int | None) -> SessionRequest:
    choose_image(workspace.image_id)
    chosen = choose_machine_type(machine_type or workspace.machine_type_id, workspace.storage_pool)
    if seconds is None:
        seconds = min(workspace.time_limit_seconds, chosen.time_limit_seconds)
    return SessionRequest(
        Kind.NOTEBOOK,
        ipus=chosen.ipus,
        cores=chosen.cores,
        memory_bytes=chosen.memory_bytes,
        seconds=choose_time_limit(seconds, chosen),
        machine_type=chosen.name,
    )


def _check_alike(current: Session, machine_type: str | None, seconds: int | None) -> None:
    same_machine = not machine_type or machine_type.lower() == current.machine_type.lower()
    if not same_machine or seconds not in (None, current.asked_seconds):
        raise Conflict(
            "already_started",
            f"The workspace is already {current.state} on {current.machine_type} "
            f"for {duration(current.asked_seconds)}.",
            "Stop it first, or extend the session.",
        )


def _follow_booking(workspace: Workspace) -> None:
    """Put its first files where its turn will be, or it would lose the start that it was promised."""
    planned = QueueEntry.objects.filter(session__volume=workspace).values("planned_host")
    if not workspace.storage_pool and (booked := Host.objects.joined().filter(name__in=planned).first()):
        workspace.storage_pool = booked.storage_pool
        Volume.objects.filter(pk=workspace.pk).update(storage_pool=booked.storage_pool)


def _reread(session: Session) -> Session:
    return Session.objects.with_details().get(pk=session.pk)
