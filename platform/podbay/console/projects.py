"""The list of projects, a project's home, and what is done to it as a whole."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import Count, F, OuterRef, Subquery
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from podbay.console import fields
from podbay.console.pages import Request, live_page, posted, question, signed_in
from podbay.console.tables import table_of
from podbay.console.workspace_table import workspace_table
from workspaces.access import permissions
from workspaces.models import Job, Membership, Project, Role, State, Workspace
from workspaces.policy import policy
from workspaces.projects import actions as projects
from workspaces.projects import classes, git_keys, members, secrets, trash
from workspaces.quotas.allowances import project_allowance
from workspaces.wording import counted

MOST_SHOWN = 8  # of its jobs, and of its members


class NameForm(forms.Form):
    name = forms.CharField(widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}))


class ExtensionForm(forms.Form):
    seconds = fields.Duration(label="More time", initial=900, help_text="Such as 15 min.")


def find_project(request: Request, id: UUID, role: Role | None = None) -> Project:
    """Find one of a person's projects, and refuse if they lack this role in it."""
    project = get_object_or_404(Project.objects.visible_to(request.user), pk=id)
    if role:
        permissions.require(request.user, project.id, role)
    return project


@signed_in
@require_safe
def index(request: Request) -> HttpResponse:
    """List a person's projects."""
    counts = (
        Membership.objects.filter(project=OuterRef("pk")).order_by().values("project").annotate(n=Count("pk"))
    )
    rows = Project.objects.visible_to(request.user).annotate(member_count=Subquery(counts.values("n")))
    columns: dict[str, Any] = {
        "name": Lower("name"),
        "role": F("role"),
        "members": F("member_count"),
        "storage": F("disk_bytes"),
    }
    table = table_of(request, rows, columns=columns, default="name", searched=["name"])
    return live_page(request, "console/projects.html", "console/parts/project_list.html", {"table": table})


@signed_in
@require_safe
def detail(request: Request, id: UUID) -> HttpResponse:
    """Show a project's home: its work, members, variables, reservations and use."""
    project, user, now = find_project(request, id), request.user, timezone.now()
    role = permissions.role_in(user, project.id)
    teaches = role in Role.EDITOR.and_above
    class_states = (
        set(classes.participants_sessions(project).values_list("state", flat=True)) if teaches else set()
    )
    jobs = Job.objects.visible_to(user).filter(project=project)
    context = workspace_table(request, Workspace.objects.visible_to(user).filter(project=project)) | {
        "project": project,
        "teaches": teaches,
        "may_create": role != Role.VIEWER,
        "may_stop_class": bool(class_states),
        "may_extend_class": State.RUNNING in class_states,
        "jobs": jobs[:MOST_SHOWN],
        "job_count": jobs.count(),
    }
    if not request.htmx:
        allowance, listed = project_allowance(project), members.listed_for(project, user)
        context |= {
            "git_key": git_keys.find(user, project),
            "quota": allowance.limits,
            "used": allowance.used(now),
            "members": listed[:MOST_SHOWN],
            "member_count": listed.count(),
            "variables": project.variables.all(),
            "secrets": secrets.listed_for(project, user),
            "reservations": project.reservations.not_over(now)[:MOST_SHOWN],
        }
    return live_page(request, "console/project.html", "console/parts/project_work.html", context)


@signed_in
def create(request: Request) -> HttpResponse:
    """Ask for a name, and create a project."""

    def act(name: str) -> HttpResponse:
        return redirect("project", projects.create(name, actor=request.user).id)

    intro = "Its members share its work, its variables and /storage. Participants each have their own work."
    form = NameForm(posted(request))
    return question(
        request, form, act, title="Create a project", intro=intro, button="Create", back=reverse("projects")
    )


@signed_in
def rename(request: Request, id: UUID) -> HttpResponse:
    """Ask for a name, and rename a project."""
    project = find_project(request, id, Role.OWNER)

    def act(name: str) -> HttpResponse:
        projects.rename(project, name, actor=request.user)
        return redirect("project", id)

    form = NameForm(posted(request), initial={"name": project.name})
    return question(
        request, form, act, title=f"Rename {project}", button="Rename", back=reverse("project", args=[id])
    )


@signed_in
def delete(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then put a project in the trash."""
    project = find_project(request, id, Role.OWNER)

    def act() -> HttpResponse:
        trash.delete(project, actor=request.user)
        messages.success(request, f"Deleted {project}.")
        return redirect("projects")

    intro = (
        "Its sessions and jobs stop, and its reservations are cancelled. It goes to the trash with every "
        f"member's work and its /storage. An owner can restore it for {counted(policy.trash_days, 'day')}."
    )
    return ask(
        request,
        project,
        None,
        act,
        title=f"Delete {project}?",
        intro=intro,
        button="Delete the project",
        danger=True,
    )


@signed_in
def extend_class(request: Request, id: UUID) -> HttpResponse:
    """Ask how long, and give every participant's running session that much more."""
    project = find_project(request, id, Role.EDITOR)

    def act(seconds: int) -> HttpResponse:
        outcome = classes.extend_all(project, seconds, actor=request.user)
        messages.success(request, f"Extended {counted(outcome.done, 'session')}.")
        if refused := outcome.refused:
            messages.warning(request, f"{len(refused)} could not be extended. The first was {refused[0]}")
        return redirect("project", id)

    form = ExtensionForm(posted(request))
    return ask(request, project, form, act, title="Extend every participant's session", button="Extend")


@signed_in
def stop_class(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then stop every participant's workspace."""
    project = find_project(request, id, Role.EDITOR)

    def act() -> HttpResponse:
        messages.success(
            request, f"Stopped {counted(classes.stop_all(project, actor=request.user).done, 'session')}."
        )
        return redirect("project", id)

    title, intro = (
        "Stop every participant's workspace?",
        "Their kernels end. Open edits are saved, and files are kept.",
    )
    return ask(request, project, None, act, title=title, intro=intro, button="Stop them all", danger=True)


def ask(
    request: Request,
    project: Project,
    form: forms.Form | None,
    act: Callable[..., HttpResponse],
    **context: Any,
) -> HttpResponse:
    """Serve one of a project's questions, which leads back to its page."""
    return question(request, form, act, back=reverse("project", args=[project.id]), **context)
