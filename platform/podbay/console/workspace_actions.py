"""What is done to a workspace as a whole: start it otherwise, fork, download, reset, upgrade and delete."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.console import fields
from podbay.console.pages import Request, posted, question, refusals_as_messages, signed_in
from podbay.console.workspaces import find_usable, find_workspace, follow_then_open
from podbay.streams import archives
from workspaces.access import permissions
from workspaces.changes.locks import locked
from workspaces.models import Workspace
from workspaces.policy import policy
from workspaces.projects import workspaces
from workspaces.sessions import actions as sessions
from workspaces.sessions import offers
from workspaces.sessions.kinds import Kind
from workspaces.storage import copies, trash
from workspaces.wording import counted


class ForkForm(forms.Form):
    name = forms.CharField(widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}))
    project = fields.project_field()


class StartForm(forms.Form):
    machine_type = fields.machine_type_field()
    time_limit_seconds = fields.time_limit_field()


@signed_in
def start_options(request: Request, id: UUID) -> HttpResponse:
    """Ask for a machine type and a time limit for this once, and start a workspace."""
    workspace = find_usable(request, id)
    offered = offers.offers(request.user, workspace.project, workspace.storage_pool)
    usual = offers.best(offered, workspace.machine_type_id)
    form = StartForm(posted(request), initial={"machine_type": usual and usual.machine_type.name})
    fields.show_offers(form, offered)

    def act(machine_type: str, time_limit_seconds: int | None) -> HttpResponse:
        chosen = next((each for each in offered if each.machine_type.name == machine_type), usual)
        if chosen:
            machine_type = chosen.machine_type.name
            time_limit_seconds = chosen.most_seconds if time_limit_seconds is None else time_limit_seconds
        sessions.start(
            workspace, actor=request.user, machine_type=machine_type, time_limit_seconds=time_limit_seconds
        )
        return follow_then_open(workspace)

    intro = "These apply to this session alone. A shorter time limit often starts sooner."
    return _ask(request, workspace, form, act, title=f"Start {workspace.name}", intro=intro, button="Start")


@signed_in
@require_POST
def set_consent(request: Request, id: UUID, given: bool) -> HttpResponse:
    """Let a person's own secrets into a workspace, or keep them out."""
    workspaces.set_consent(find_usable(request, id), given, actor=request.user)
    messages.success(request, "That applies from your next start.")
    return redirect("workspace", id)


@signed_in
def fork(request: Request, id: UUID) -> HttpResponse:
    """Ask for a name, copy a workspace, and open the copy."""
    source = find_workspace(request, id)
    is_theirs = source.owner_id == request.user.pk
    initial = {"name": copies.name_for_fork(source), "project": str(source.project_id) if is_theirs else ""}
    form = ForkForm(posted(request), initial=initial)
    fields.offer_projects(form, request.user)

    def act(**given: Any) -> HttpResponse:
        return follow_then_open(copies.fork(source, actor=request.user, **given))

    intro = "The fork gets its files and packages as they are now, and your own home folder there."
    return _ask(request, source, form, act, title=f"Fork {source.name}", intro=intro, button="Fork and start")


@signed_in
@require_safe
def download(request: Request, id: UUID) -> HttpResponseBase:
    """Send a workspace's files as an archive."""
    workspace = find_workspace(request, id)
    with refusals_as_messages(request):
        return archives.archive_of(workspace, "notebooks", workspace.name, request.user)
    return redirect("workspace", id)


@signed_in
def reset_environment(request: Request, id: UUID) -> HttpResponse:
    intro = "Every package that was installed is removed, and the recipe's are installed afresh. Files stay."
    return _ask_to_restart(request, id, workspaces.reset_environment, "Reset environment", intro)


@signed_in
def upgrade_image(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then give a workspace the newest version of its image."""
    intro = (
        "The workspace takes the newest version of its image, and then keeps that. Files and packages stay."
    )
    return _ask_to_restart(request, id, workspaces.upgrade_image, "Upgrade image", intro)


@signed_in
def delete(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then put a workspace in the trash."""
    permissions.require_own(request.user, workspace := find_workspace(request, id))

    def act() -> HttpResponse:
        trash.delete(workspace, actor=request.user)
        messages.success(request, f"Deleted {workspace.name}.")
        return redirect("workspaces")

    stops = "Its session stops. " if workspace.session and workspace.session.is_live else ""
    intro = (
        f"{stops}Its files and packages go to the trash, from which you can restore it for "
        f"{counted(policy.trash_days, 'day')}. They count against the disk quota until they leave it."
    )
    title = f"Delete {workspace.name}?"
    return _ask(
        request, workspace, None, act, title=title, intro=intro, button="Delete the workspace", danger=True
    )


def _ask_to_restart(
    request: Request, id: UUID, change: Callable[..., None], title: str, intro: str
) -> HttpResponse:
    workspace = find_usable(request, id)
    session = workspace.session
    if session and not (session.is_ordered and session.kind == Kind.NOTEBOOK):
        session = None  # there is none to restart

    @locked(users=[request.user.pk], projects=[workspace.project_id])
    def act() -> HttpResponse:
        change(workspace, actor=request.user)
        if not session:
            messages.success(request, "That happens at the next start.")
            return redirect("workspace", id)
        sessions.restart(session, actor=request.user)
        return follow_then_open(workspace)

    if session:
        intro += (
            f" The session restarts on {session.machine_type} with the same time limit, which ends its "
            "kernels; if others are waiting, it queues."
        )
    button = f"{title} and restart" if session else title
    return _ask(request, workspace, None, act, title=title, intro=intro, button=button)


def _ask(
    request: Request,
    workspace: Workspace,
    form: forms.Form | None,
    act: Callable[..., HttpResponse],
    **context: Any,
) -> HttpResponse:
    return question(request, form, act, back=reverse("workspace", args=[workspace.id]), **context)
