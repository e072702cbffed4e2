"""From the console into Jupyter."""

from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_safe

from podbay import links
from podbay.accounts import passes
from podbay.console.pages import Request, signed_in
from podbay.console.workspaces import find_workspace
from workspaces.lifecycle import access
from workspaces.models import Role, Session, State


@signed_in
@require_safe
def open_jupyter(request: Request, id: UUID) -> HttpResponse:
    workspace = find_workspace(request, id)
    running = workspace.sessions.filter(state=State.RUNNING).first()
    return _with_ticket(request, running, "") if running else redirect("workspace", id)


@signed_in
@require_safe
def enter(request: Request, sandbox: str) -> HttpResponse:
    """Where the gateway sends a browser that it does not know, or one that asks for an ended session."""
    session = get_object_or_404(Session.objects.visible_to(request.user), sandbox=sandbox)
    if session.state != State.RUNNING:
        return redirect("workspace", session.workspace_id)
    return _with_ticket(request, session, request.GET.get("page", ""))


def _with_ticket(request: Request, session: Session, page: str) -> HttpResponse:
    if not access.may(request.user, session.workspace.project_id, Role.EDITOR):
        return redirect("workspace", session.workspace_id)
    ticket = passes.issue_ticket(request, request.user, session)
    query = urlencode({"ticket": ticket, "page": page or links.first_page(session.workspace)})
    base = links.browser_origin(session.workspace_id) + links.base_path(session)
    return redirect(f"{base}{links.GATEWAY_ROUTES}/enter?{query}")
