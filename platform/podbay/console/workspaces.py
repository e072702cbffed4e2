"""The list of workspaces, one workspace's page, and their buttons."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.console import plots
from podbay.console.pages import Request, live_page, page_of, refusals_as_messages, signed_in
from podbay.streams import session_events
from podbay.streams.watching import Viewer
from podbay.web import links
from workspaces.access import permissions
from workspaces.catalog import gallery
from workspaces.errors import Conflict
from workspaces.models import Host, Role, Session, State, Workspace
from workspaces.policy import policy
from workspaces.protocol import Step
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions, samples

PAST_SESSIONS = 20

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


def follow_then_open(workspace: Workspace) -> HttpResponse:
    return redirect(reverse("workspace", args=[workspace.id]) + "?open")


@signed_in
@require_safe
def index(request: Request) -> HttpResponse:
    """List a person's workspaces, and the templates."""
    visible = Workspace.objects.visible_to(request.user)
    context = {
        "page": page_of(request, visible.with_sessions()),
        "templates": gallery.offered().values(),
        "disk_full": _is_a_disk_full(visible.values("storage_pool")),
    }
    return live_page(request, "console/workspaces.html", "console/parts/workspace_list.html", context)


@signed_in
@require_safe
def detail(request: Request, id: UUID) -> HttpResponse:
    """Show a workspace, with its session and its history."""
    workspace = find_workspace(request, id)
    session = workspace.session
    may_use = permissions.may(request.user, workspace.project_id, Role.EDITOR)
    running = next((each for each in workspace.recent_sessions if each.state == State.RUNNING), None)
    context = {
        "workspace": workspace,
        "session": session,
        "files": workspace.files_session if workspace.files_session != session else None,
        "steps": _steps(session) if session else [],
        "claim_limit": policy.claim_limit_seconds,
        "may_use": may_use,
        "may_enter": may_use and running and running.lets_in(request.user),
        "disk_full": _is_a_disk_full([workspace.storage_pool]),
        "launch_url": links.launch_url(workspace),
        "launch_badge": links.launch_badge(workspace),
    }
    if not request.htmx:
        context |= _history(workspace)
    return live_page(request, "console/workspace.html", "console/parts/status.html", context)


@signed_in
@require_safe
def history(request: Request, id: UUID) -> HttpResponse:
    return render(request, "console/parts/history.html", _history(find_workspace(request, id)))


@signed_in
@require_POST
def begin(request: Request, id: UUID, how: Callable[..., object]) -> HttpResponse:
    """Start, Open without IPUs, or Switch."""
    workspace = find_workspace(request, id)
    with refusals_as_messages(request):
        how(workspace, actor=request.user)
        return follow_then_open(workspace)
    return redirect("workspace", id)


@signed_in
@require_POST
def stop(request: Request, id: UUID) -> HttpResponse:
    """Stop a workspace."""
    workspace = find_workspace(request, id)
    with refusals_as_messages(request):
        sessions.stop(workspace, actor=request.user)
    return redirect("workspaces") if "from_list" in request.POST else redirect("workspace", id)


@signed_in
@require_POST
def extend(request: Request, id: UUID) -> HttpResponse:
    """Give a session the usual extension, or as much of it as there is room for."""
    session = _find_session(request, id)
    with refusals_as_messages(request):
        most, why = extensions.room_to_extend(session)
        if most < 60:
            raise Conflict("cannot_extend", why, "Try again nearer the end.")
        extensions.extend(session, min(most, extensions.USUAL_EXTENSION_SECONDS), actor=request.user)
    return redirect("workspace", session.volume_id)


@signed_in
@require_safe
def events(request: Request, id: UUID) -> StreamingHttpResponse:
    session = _find_session(request, id)
    return session_events.event_stream(request, session, Viewer(request.user.pk, session.volume.project_id))


@signed_in
@require_safe
def log(request: Request, id: UUID) -> HttpResponse:
    return HttpResponse(_find_session(request, id).log_text(), content_type="text/plain; charset=utf-8")


def _history(workspace: Workspace) -> dict[str, Any]:
    recent = list(workspace.sessions.annotate(sampled_at=samples.LAST_SAMPLED_AT)[:PAST_SESSIONS])
    measured = next((session for session in recent if session.sampled_at), None)
    running = next((session for session in recent if session.state == State.RUNNING), None)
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
