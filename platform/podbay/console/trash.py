"""The trash: what is in it, restoring from it, and emptying it."""

from collections.abc import Iterable
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.console.pages import Request, page_of, question, refusals_as_messages, signed_in
from workspaces.models import Project, Volume, Workspace
from workspaces.policy import policy
from workspaces.projects import trash as project_trash
from workspaces.storage import trash
from workspaces.wording import counted, size


@signed_in
@require_safe
def index(request: Request) -> HttpResponse:
    """List what is in a person's trash."""
    theirs = trash.purgeable_by(request.user)
    of_jobs = theirs.of_jobs()
    page = page_of(request, Workspace.objects.in_trash_of(request.user).select_related("owner"))
    projects = Project.objects.in_trash_of(request.user)
    context = {
        "page": page,
        "projects": projects,
        "trash_days": policy.trash_days,
        "theirs": set(theirs.filter(pk__in=[each.pk for each in page]).values_list("pk", flat=True)),
        "can_empty": theirs.exists() or bool(projects),
        "total_bytes": theirs.total_bytes() + _bytes_of(projects),
        "job_workers": of_jobs.count(),
        "job_bytes": of_jobs.total_bytes(),
    }
    return render(request, "console/trash.html", context)


@signed_in
@require_POST
def restore(request: Request, id: UUID) -> HttpResponse:
    """Bring a workspace back from the trash."""
    workspace = get_object_or_404(Workspace.objects.in_trash_of(request.user), pk=id)
    with refusals_as_messages(request):
        trash.restore(workspace, actor=request.user)
        messages.success(request, f"Restored {workspace.name}.")
        return redirect("workspace", id)
    return redirect("trash")


@signed_in
def purge(request: Request, id: UUID, back_to: str = "trash") -> HttpResponse:
    """Ask first, and then remove a deleted workspace for good."""
    workspace, back = get_object_or_404(trash.known_to(request.user), pk=id), reverse(back_to)

    def act() -> HttpResponse:
        trash.purge(workspace, actor=request.user)
        messages.success(request, f"Deleted {workspace.name} for good.")
        return redirect(back)

    intro = f"This frees {size(workspace.disk_bytes)}. Its files, packages and logs cannot be brought back."
    title = f"Delete {workspace.name} for good?"
    return question(
        request, None, act, title=title, intro=intro, button="Delete for good", danger=True, back=back
    )


@signed_in
def empty(request: Request, only_jobs: bool = False) -> HttpResponse:
    """Ask first, and then empty the trash, or only its jobs' files."""
    theirs, back = trash.purgeable_by(request.user), reverse("trash")

    def act() -> HttpResponse:
        if only_jobs:
            trash.empty(actor=request.user, only_jobs=True)
        else:
            project_trash.empty(actor=request.user)
        return redirect(back)

    if only_jobs:
        title, freed, what = (
            "Remove the files of deleted jobs and deployments?",
            theirs.of_jobs().total_bytes(),
            "They",
        )
    else:
        workspaces = counted(theirs.filter(kind=Volume.Kind.WORKSPACE).count(), "workspace")
        projects = Project.objects.in_trash_of(request.user)
        whole = f"{counted(len(projects), 'whole project')}, " if projects else ""
        title, what = "Empty the trash?", f"{whole}{workspaces} and the files of deleted jobs"
        freed = theirs.total_bytes() + _bytes_of(projects)
    intro = f"This frees {size(freed)}. {what} cannot be brought back."
    return question(
        request, None, act, title=title, intro=intro, button="Delete for good", danger=True, back=back
    )


@signed_in
@require_POST
def restore_project(request: Request, id: UUID) -> HttpResponse:
    """Bring a project back from the trash."""
    project = get_object_or_404(Project.objects.in_trash_of(request.user), pk=id)
    with refusals_as_messages(request):
        project_trash.restore(project, actor=request.user)
        messages.success(request, f"Restored {project}.")
        return redirect("project", id)
    return redirect("trash")


@signed_in
def purge_project(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then remove a deleted project for good."""
    project, back = get_object_or_404(Project.objects.in_trash_of(request.user), pk=id), reverse("trash")

    def act() -> HttpResponse:
        project_trash.purge(project, actor=request.user)
        messages.success(request, f"Deleted {project} for good.")
        return redirect(back)

    title = f"Delete {project} for good?"
    intro = (
        f"This frees {size(_bytes_of([project]))}. Its /storage and its members' work cannot be brought back."
    )
    return question(
        request, None, act, title=title, intro=intro, button="Delete for good", danger=True, back=back
    )


def _bytes_of(projects: Iterable[Project]) -> int:
    return sum(each.disk_bytes + each.volumes.stored().total_bytes() for each in projects)
