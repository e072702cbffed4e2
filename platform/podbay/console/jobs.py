"""The Jobs page, one job's page, and the two ways to make one."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.db.models import F
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.console import fields, runs
from podbay.console.fields import code_area, code_field
from podbay.console.pages import (
    Request,
    live_page,
    posted,
    question,
    refusals_as_messages,
    signed_in,
)
from podbay.console.tables import table_of
from podbay.console.workspaces import find_usable
from podbay.streams import archives, job_logs
from podbay.streams.watching import Viewer
from podbay.web import run_tables
from workspaces.access import permissions
from workspaces.jobs import actions as jobs
from workspaces.jobs import workers
from workspaces.models import Job, Worker
from workspaces.policy import policy
from workspaces.protocol import Folder
from workspaces.recipes.jobs.document import MAX_BYTES
from workspaces.recipes.jobs.grids import MAX_RUNS, read_sweep
from workspaces.recipes.jobs.ipujob import JobFile
from workspaces.recipes.jobs.runs import read_parameters


class FileForm(forms.Form):
    file = forms.FileField(label="IPUJob file", required=False, allow_empty_file=True)
    text = code_area("Or paste it", "YAML or JSON, with one job in it.", rows=14)
    project = fields.project_field()


class RunForm(forms.Form):
    path = code_field("Notebook or script", "Its path in the workspace.", "train.ipynb", required=True)
    parameters = code_area(
        "Parameters",
        "One a line, as in epochs=10. They follow a notebook's cell that is tagged “parameters”; "
        "a script gets --epochs=10.",
        rows=3,
    )
    sweep = code_area(
        "Sweep",
        f"One parameter a line, as in lr = 0.1, 0.01. Each combination runs, up to {MAX_RUNS}, "
        "as many at a time as there are IPUs for.",
        rows=2,
    )
    machine_type = fields.machine_type_field()
    time_limit_seconds = fields.Duration(label="Time limit", help_text="A shorter one often starts sooner.")


def find_job(request: Request, id: UUID) -> Job:
    return get_object_or_404(Job.objects.visible_to(request.user), pk=id)


def find_worker(request: Request, id: UUID, n: int) -> Worker:
    return get_object_or_404(find_job(request, id).workers, number=n)


@signed_in
@require_safe
def index(request: Request) -> HttpResponse:
    """List the jobs that a person sees."""
    columns: dict[str, Any] = {
        "name": F("name"),
        "owner": Lower("owner__username"),
        "created": F("created_at"),
    }
    searched = ("name", "owner__username", "project__name")
    table = table_of(
        request, Job.objects.visible_to(request.user), columns=columns, default="-created", searched=searched
    )
    return live_page(request, "console/jobs.html", "console/parts/job_list.html", {"table": table})


@signed_in
@require_safe
def detail(request: Request, id: UUID) -> HttpResponse:
    """Show a job and its workers."""
    job = find_job(request, id)
    role = permissions.role_in(request.user, job.project_id)
    context = {
        "job": job,
        "command": job.plan.command_line,
        "may_delete": permissions.may_delete(role, request.user, job),
        "may_use": permissions.may_use(role, request.user, job),
        "runs": runs.compare(job, request.GET.get("sort", ""), request.GET.get("metric", "")),
    }
    return live_page(request, "console/job.html", "console/parts/job_status.html", context)


@signed_in
def create(request: Request) -> HttpResponse:
    """Ask for an IPUJob, as a file or as text, and create it."""

    def act(file: UploadedFile | None, text: str, project: str = "") -> HttpResponse:
        content = file.read(MAX_BYTES + 1) if file is not None else text.encode()
        return redirect("job", jobs.create(JobFile(content), actor=request.user, project=project).id)

    form = FileForm(posted(request), request.FILES or None, initial={"project": request.GET.get("project")})
    fields.offer_projects(form, request.user)
    intro = "The file that you would give to kubectl. Its IPUs are simulated."
    return question(
        request, form, act, title="Create a job", intro=intro, button="Create", back=reverse("jobs")
    )


@signed_in
def run(request: Request, id: UUID) -> HttpResponse:
    """Ask for a notebook or a script of a workspace, and run it as a job."""
    workspace = find_usable(request, id)

    def act(parameters: str, sweep: str, **given: Any) -> HttpResponse:
        given["parameters"] = read_parameters(parameters.splitlines(), given["path"])
        given["sweep"] = read_sweep(sweep.splitlines(), given["path"])
        return redirect("job", jobs.run(workspace, actor=request.user, **given).id)

    initial = {
        "path": request.GET.get("path"),
        "machine_type": workspace.machine_type_id,
        "time_limit_seconds": policy.job_limit_seconds,
    }
    return question(
        request,
        RunForm(posted(request), initial=initial),
        act,
        title="Run as job",
        intro=f"It runs on a copy of “{workspace.name}” as it is saved now, and frees its IPUs when it ends. "
        "The executed notebook, and whatever it writes to /outputs, is kept with the job.",
        button="Run",
        back=reverse("workspace", args=[id]),
    )


@signed_in
def delete(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then delete a job."""
    permissions.require_own(request.user, job := find_job(request, id))

    def act() -> HttpResponse:
        jobs.delete(job, actor=request.user)
        messages.success(request, f"Deleted {job}.")
        return redirect("jobs")

    intro = "Its workers end, and its logs and outputs go with it."
    back = reverse("job", args=[id])
    return question(
        request,
        None,
        act,
        title=f"Delete {job}?",
        intro=intro,
        button="Delete the job",
        danger=True,
        back=back,
    )


@signed_in
@require_POST
def delete_worker(request: Request, id: UUID, n: int) -> HttpResponse:
    """Delete one of a job's workers."""
    worker = find_worker(request, id, n)
    with refusals_as_messages(request):
        workers.delete(worker, actor=request.user)
    return redirect("job", id)


@signed_in
@require_safe
def log(request: Request, id: UUID, n: int | None = None) -> HttpResponseBase:
    """Send a job's log or one worker's, and keep sending it if asked to follow."""
    job = find_job(request, id)
    viewer = Viewer.of(request.user, job)
    chosen = list(job.workers.all()) if n is None else [find_worker(request, id, n)]
    return job_logs.respond(job, chosen, viewer, follow="follow" in request.GET)


@signed_in
@require_safe
def download(request: Request, id: UUID, n: int, folder: Folder) -> HttpResponseBase:
    """Send a worker's outputs or files as an archive."""
    worker = find_worker(request, id, n)
    name = worker.name if folder == "outputs" else f"{worker.name}-files"
    with refusals_as_messages(request):
        return archives.archive_of(worker.volume, folder, name, request.user)
    return redirect("job", id)


@signed_in
@require_POST
def retry(request: Request, id: UUID) -> HttpResponse:
    """Run a sweep's failed runs again."""
    job = find_job(request, id)
    with refusals_as_messages(request):
        jobs.retry(job, actor=request.user)
    return redirect("job", id)


@signed_in
@require_POST
def run_again(request: Request, id: UUID) -> HttpResponse:
    """Create a sweep like this one, and show that."""
    job = find_job(request, id)
    with refusals_as_messages(request):
        job = jobs.run_again(job, actor=request.user)
    return redirect("job", job.id)


@signed_in
@require_safe
def export_runs(request: Request, id: UUID) -> HttpResponse:
    return run_tables.runs_csv(find_job(request, id), request.GET.get("sort", ""))


@signed_in
@require_safe
def export_curves(request: Request, id: UUID) -> HttpResponse:
    return run_tables.curves_csv(find_job(request, id))
