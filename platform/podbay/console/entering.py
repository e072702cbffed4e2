"""From the console into Jupyter, and letting others in."""

from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.accounts import gateway_tickets
from podbay.console.pages import Request, question, refusals_as_messages, signed_in
from podbay.console.workspaces import find_workspace
from podbay.web import links
from workspaces.access import permissions
from workspaces.models import Session, State
from workspaces.sessions import actions as sessions
from workspaces.wording import WHAT_SHARING_EXPOSES


@signed_in
@require_safe
def open_jupyter(request: Request, id: UUID) -> HttpResponse:
    """Send the browser into a workspace's running session, or else to its page."""
    workspace = find_workspace(request, id)
    running = workspace.sessions.filter(state=State.RUNNING).first()
    return _with_ticket(request, running, "") if running else redirect("workspace", id)


@signed_in
@require_safe
def enter(request: Request, sandbox: str) -> HttpResponse:
    """Receive a browser that the gateway does not know, or one that asked it for an ended session."""
    session = get_object_or_404(Session.objects.visible_to(request.user), sandbox=sandbox)
    if session.state != State.RUNNING:
        return redirect("workspace", session.volume_id)
    return _with_ticket(request, session, request.GET.get("page", ""))


@signed_in
def share(request: Request, id: UUID) -> HttpResponse:
    """Say what sharing exposes, and then let the project's editors into a session."""
    session = get_object_or_404(Session.objects.visible_to(request.user), pk=id)
    back = reverse("workspace", args=[session.volume_id])

    def act() -> HttpResponse:
        sessions.set_shared(session, True, actor=request.user)
        return redirect(back)

    title = f"Share this session with {session.volume.project}?"
    return question(
        request, None, act, title=title, intro=WHAT_SHARING_EXPOSES, button="Share the session", back=back
    )


@signed_in
@require_POST
def stop_sharing(request: Request, id: UUID) -> HttpResponse:
    """Shut the other members out of a session again."""
    session = get_object_or_404(Session.objects.visible_to(request.user), pk=id)
    with refusals_as_messages(request):
        sessions.set_shared(session, False, actor=request.user)
    return redirect("workspace", session.volume_id)


def _with_ticket(request: Request, session: Session, page: str) -> HttpResponse:
    with refusals_as_messages(request):
        permissions.require_entry(request.user, session)
        return _enter(request, session, page)
    return redirect("workspace", session.volume_id)


def _enter(request: Request, session: Session, page: str) -> HttpResponse:
    ticket = gateway_tickets.issue_ticket(request, request.user, session)
    query = urlencode({"ticket": ticket, "page": page or links.first_page(session.workspace)})
    base = links.browser_origin(session.volume_id) + links.base_path(session)
    return redirect(f"{base}{links.GATEWAY_ROUTES}/enter?{query}")
