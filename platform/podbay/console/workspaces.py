"""The list of workspaces, one workspace's page, and their buttons."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from podbay.console import plots
from podbay.console.pages import Request, live_page, refusals_as_messages, signed_in
from podbay.console.workspace_table import workspace_table
from podbay.settings.config import config
from podbay.streams import session_events
from podbay.streams.watching import Viewer
from podbay.web import links
from workspaces.access import consents, permissions
from workspaces.catalog import gallery
from workspaces.errors import Conflict, OverQuota
from workspaces.models import Host, Reservation, Role, Session, State, Workspace
from workspaces.policy import policy
from workspaces.projects import git_keys, secrets
from workspaces.protocol import Step
from workspaces.reservations import maintenance
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions, offers, samples, ssh

PAST_SESSIONS = 20
HOSTS_DRAWN = 4
LEAST_EXTENSION_SECONDS = 60

_STEP_TITLES = {
    Step.IMAGE: "Prepare the image",
    Step.SANDBOX: "Start the sandbox",
    Step.CLONE: "Fetch the files",
    Step.PACKAGES: "Install packages",
    Step.JUPYTER: "Start Jupyter",
}


@dataclass(frozen=True)
class Progress:
    title: str
    status: str


def find_workspace(request: Request, id: UUID) -> Workspace:
    return get_object_or_404(Workspace.objects.visible_to(request.user).with_sessions(), pk=id)


def find_usable(request: Request, id: UUID) -> Workspace:
    """Find a workspace, and refuse somebody who may only look at it."""
    permissions.require_use(request.user, workspace := find_workspace(request, id))
    return workspace


def heading_of(request: Request, workspace: Workspace) -> dict[str, Any]:
    """Give what the top of a workspace's pages needs, so that it offers no button that would be refused."""
    role = permissions.role_in(request.user, workspace.project_id)
    return {
        "workspace": workspace,
        "role": role,
        "may_use": permissions.may_use(role, request.user, workspace),
        "may_delete": permissions.may_delete(role, request.user, workspace),
    }


def follow_then_open(workspace: Workspace) -> HttpResponse:
    return redirect(reverse("workspace", args=[workspace.id]) + "?open")


@signed_in
@require_safe
def index(request: Request) -> HttpResponse:
    """Show what a person is running and which IPUs are free, and list their workspaces and the templates."""
    user, hosts = request.user, offers.ipus_now(request.user)
    visible, ipus = Workspace.objects.visible_to(user), [status for host in hosts for status in host.ipus]
    own = list(Session.objects.active().filter(user=user).values_list("state", "deadline"))
    reservations = Reservation.objects.granted().not_over(timezone.now()).select_related("project")
    context = workspace_table(request, visible) | {
        "running": sum(state != State.QUEUED for state, _ in own),
        "queued": sum(state == State.QUEUED for state, _ in own),
        "next_deadline": min((deadline for _, deadline in own if deadline), default=None),
        "hosts": hosts if len(hosts) <= HOSTS_DRAWN else [],
        "ipus_free": ipus.count("free"),
        "ipus_total": len(ipus),
        "reservation": reservations.filter(project__memberships__user=user).first(),
        "maintenance": maintenance.soon(),
        "templates": gallery.offered().values(),
        "disk_full": _is_a_disk_full(visible.values("storage_pool")),
    }
    return live_page(request, "console/workspaces.html", "console/parts/home.html", context)


@signed_in
@require_safe
def detail(request: Request, id: UUID) -> HttpResponse:
    """Show a workspace, with its session and its history."""
    workspace = find_workspace(request, id)
    user, session, heading = request.user, workspace.session, heading_of(request, workspace)
    role = heading["role"]
    running = next((each for each in workspace.recent_sessions if each.state == State.RUNNING), None)
    context = heading | {
        "session": session,
        "files": workspace.files_session if workspace.files_session != session else None,
        "steps": _steps(session) if session else [],
        "claim_limit": policy.claim_limit_seconds,
        "may_enter": running and permissions.may_enter(role, user, running),
        "may_extend": running and extensions.room_to_extend(running)[0] >= LEAST_EXTENSION_SECONDS,
        "maintenance": maintenance.soon(workspace.storage_pool),
        "disk_full": _is_a_disk_full([workspace.storage_pool]),
    }
    if not request.htmx:
        has_class = role in Role.EDITOR.and_above and not workspace.project.personal_for_id
        context |= _history(request, workspace) | {
            "has_own_secrets": secrets.own(user).exists()
            or workspace.project.secrets.filter(only_for=user).exists(),
            "has_git_key": git_keys.find(user) is not None,
            "ssh_host": ssh.host_name(user, workspace),
            "jump_command": links.jump_command(user.username, workspace.id),
            "console_url": config().console_url,
            "consents": consents.is_given(workspace, user.pk),
            "launch_url": links.launch_url(workspace),
            "launch_badge": links.launch_badge(workspace),
            "class_url": links.class_url(workspace) if has_class else "",
        }
    return live_page(request, "console/workspace.html", "console/parts/status.html", context)


@signed_in
@require_safe
def history(request: Request, id: UUID) -> HttpResponse:
    return render(request, "console/parts/history.html", _history(request, find_workspace(request, id)))


@signed_in
@require_POST
def begin(request: Request, id: UUID, how: Callable[..., object]) -> HttpResponse:
    """Start, Open without IPUs, or Switch. If a quota wants less, go on to the form that offers less."""
    workspace = find_workspace(request, id)
    with refusals_as_messages(request):
        try:
            how(workspace, actor=request.user)
        except OverQuota as refusal:
            if not refusal.field:
                raise
            messages.warning(request, refusal.detail)
            return redirect("start_options", id)
        return follow_then_open(workspace)
    return redirect("workspace", id)


@signed_in
@require_POST
def stop(request: Request, id: UUID) -> HttpResponse:
    """Stop a workspace."""
    workspace = find_workspace(request, id)
    with refusals_as_messages(request):
        sessions.stop(workspace, actor=request.user)
    match request.POST.get("from_list"):
        case None:
            return redirect("workspace", id)
        case "project":
            return redirect("project", workspace.project_id)
        case _:
            return redirect("workspaces")


@signed_in
@require_POST
def extend(request: Request, id: UUID) -> HttpResponse:
    """Give a session the usual extension, or as much of it as there is room for."""
    session = _find_session(request, id)
    with refusals_as_messages(request):
        most, why = extensions.room_to_extend(session)
        if most < LEAST_EXTENSION_SECONDS:
            raise Conflict("cannot_extend", why, "Try again nearer the end.")
        extensions.extend(session, min(most, extensions.USUAL_EXTENSION_SECONDS), actor=request.user)
    return redirect("workspace", session.volume_id)


@signed_in
@require_safe
def events(request: Request, id: UUID) -> StreamingHttpResponse:
    session = _find_session(request, id)
    return session_events.event_stream(request, session, Viewer.of(request.user, session.volume))


@signed_in
@require_safe
def log(request: Request, id: UUID) -> HttpResponse:
    return HttpResponse(_find_session(request, id).log_text(), content_type="text/plain; charset=utf-8")


def _history(request: Request, workspace: Workspace) -> dict[str, Any]:
    recent = list(workspace.sessions.annotate(sampled_at=samples.LAST_SAMPLED_AT)[:PAST_SESSIONS])
    measured = next((session for session in recent if session.sampled_at), None)
    role = permissions.role_in(request.user, workspace.project_id)
    theirs = (session for session in recent if permissions.may_enter(role, request.user, session))
    running = next((session for session in theirs if session.state == State.RUNNING), None)
    return {
        "past": [session for session in recent if session.has_ended],
        "measured": measured,
        "plots": plots.of(measured) if measured else [],
        "server_url": links.client_url(running) if running else None,
    }


def _is_a_disk_full(pools: Iterable[Any]) -> bool:
    return Host.objects.joined().filter(disk_full=True, storage_pool__in=pools).exists()


def _find_session(request: Request, id: UUID) -> Session:
    return get_object_or_404(Session.objects.visible_to(request.user), pk=id)


def _steps(session: Session) -> list[Progress]:
    """List the steps of a start that is under way or has failed, each with how far it has got."""
    failed = session.state == State.FAILED and session.step and not session.ready_at
    if session.state != State.STARTING and not failed:
        return []
    reached = list(Step).index(Step(session.step or Step.IMAGE))
    titles = list(_STEP_TITLES.values())
    return [
        *(Progress(title, "done") for title in titles[:reached]),
        Progress(titles[reached], "failed" if failed else "current"),
        *(Progress(title, "ahead") for title in titles[reached + 1 :]),
    ]
