"""Routes for jobs and their workers."""

from typing import Any

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.api import idempotency
from podbay.api.auth import Request, token_of
from podbay.api.conventions import Pages, answers_with, find, narrowed
from podbay.api.schemas.jobs import NewRun
from podbay.api.schemas.workspaces import FolderOut
from podbay.api.serializers import JobOut, WorkerOut
from podbay.streams import archives, files, job_logs
from podbay.streams.watching import Viewer
from podbay.web import run_tables
from workspaces.errors import Conflict, NotFound
from workspaces.jobs import actions as jobs
from workspaces.jobs import workers
from workspaces.models import Job, Worker, Workspace
from workspaces.protocol import Listing
from workspaces.recipes.jobs.ipujob import JobFile

router = Router(tags=["Jobs"])

_TEXT, _ARCHIVE = answers_with("text/plain"), answers_with("application/gzip")
_CSV, _BYTES_TOO = answers_with("text/csv"), answers_with("application/octet-stream")
_IPUJOB: dict[str, Any] = {
    **idempotency.DOCUMENTED,
    "requestBody": {"required": True, "content": {"application/yaml": {"schema": {"type": "object"}}}},
}


def _one(request: Request, id: str) -> Job:
    return find(Job.objects.visible_to(request.auth), id, "job")


def _numbered(among: list[Worker], n: int) -> Worker:
    if worker := next((each for each in among if each.number == n), None):
        return worker
    raise NotFound("worker")


def _logs(request: Request, job: Job, chosen: list[Worker], follow: bool) -> HttpResponseBase:
    viewer = Viewer.of(request.auth, job, token_of(request))
    return job_logs.respond(job, chosen, viewer, follow=follow)


@router.post("/jobs", response={200: JobOut, 201: JobOut}, openapi_extra=_IPUJOB)
def create_job(request: Request, project: str = "", dry_run: bool = False) -> Status[Job]:
    """Create a job from one IPUJob, as YAML or JSON. A dry run checks all, stores nothing and answers 200."""
    file = JobFile(request.body)  # before any lock, since reading YAML is slow
    if dry_run:
        return Status(200, jobs.create(file, actor=request.auth, project=project, dry_run=True))
    id = idempotency.once(request, lambda: jobs.create(file, actor=request.auth, project=project).id)
    return Status(201, _one(request, id))


@router.post("/workspaces/{id}/jobs", response={201: JobOut}, openapi_extra=idempotency.DOCUMENTED)
def run_as_job(request: Request, id: str, body: NewRun) -> Status[Job]:
    """Run a notebook or a script on a copy of the workspace's files and packages: once, or as a sweep."""
    workspace = find(Workspace.objects.visible_to(request.auth), id, "workspace")
    job_id = idempotency.once(request, lambda: jobs.run(workspace, actor=request.auth, **body.given()).id)
    return Status(201, _one(request, job_id))


@router.get("/jobs", response=list[JobOut])
@paginate(Pages)
def list_jobs(
    request: Request, name: str | None = None, project: str = "", owner: str = "", search: str = ""
) -> QuerySet[Job]:
    """List the jobs that you see. The filters are as for workspaces."""
    return narrowed(Job.objects.visible_to(request.auth), request.auth, name, project, owner, search)


@router.get("/jobs/{id}", response=JobOut)
def get_job(request: Request, id: str) -> Job:
    return _one(request, id)


@router.delete("/jobs/{id}", response={204: None})
def delete_job(request: Request, id: str) -> Status[None]:
    """Delete a job, and end its workers. Its logs and outputs go with it."""
    jobs.delete(_one(request, id), actor=request.auth)
    return Status(204, None)


@router.post("/jobs/{id}/retry", response=JobOut)
def retry_sweep(request: Request, id: str) -> Job:
    """Run a sweep's failed runs again, from the start."""
    jobs.retry(_one(request, id), actor=request.auth)
    return _one(request, id)


@router.post("/jobs/{id}/rerun", response={201: JobOut}, openapi_extra=idempotency.DOCUMENTED)
def run_sweep_again(request: Request, id: str) -> Status[Job]:
    """Create a sweep with this one's values, files, packages and image."""
    job = _one(request, id)
    return Status(
        201, _one(request, idempotency.once(request, lambda: jobs.run_again(job, actor=request.auth).id))
    )


@router.get("/jobs/{id}/runs.csv", openapi_extra=_CSV)
def export_runs(request: Request, id: str, sort: str = "") -> HttpResponseBase:
    """Give each worker's swept parameters and last metrics, sorted as the list of workers is."""
    return run_tables.runs_csv(_one(request, id), sort)


@router.get("/jobs/{id}/curves.csv", openapi_extra=_CSV)
def export_curves(request: Request, id: str) -> HttpResponseBase:
    """Give up to 250 evenly spaced points of each worker's metrics, and always the last."""
    return run_tables.curves_csv(_one(request, id))


@router.get("/jobs/{id}/logs", openapi_extra=_TEXT)
def get_job_logs(request: Request, id: str, follow: bool = False) -> HttpResponseBase:
    """Of all its workers and their restarts. With `follow`, it streams until the job has ended."""
    job = _one(request, id)
    return _logs(request, job, list(job.workers.all()), follow)


@router.get("/jobs/{id}/outputs", openapi_extra=_ARCHIVE)
def download_job_outputs(request: Request, id: str) -> HttpResponseBase:
    """Download the outputs of a job that has one worker."""
    if _one(request, id).desired > 1:
        raise Conflict("several_workers", "Each worker has its own outputs.", "Ask for …/workers/N/outputs.")
    return download_worker_outputs(request, id, 0)


@router.get("/jobs/{id}/workers", response=list[WorkerOut])
@paginate(Pages)
def list_workers(request: Request, id: str, sort: str = "") -> list[Worker]:
    """List a job's workers. `sort` is a metric or a swept parameter; after a minus, the largest is first."""
    return [each for each in run_tables.sorted_runs(_one(request, id), sort) if not each.removed_at]


@router.get("/jobs/{id}/workers/{n}", response=WorkerOut)
def get_worker(request: Request, id: str, n: int) -> Worker:
    return _numbered(_one(request, id).present_workers, n)


@router.delete("/jobs/{id}/workers/{n}", response={204: None})
def delete_worker(request: Request, id: str, n: int) -> Status[None]:
    """Delete a worker, and keep its job.

    One that runs is killed, and the restart policy decides what follows.
    """
    workers.delete(get_worker(request, id, n), actor=request.auth)
    return Status(204, None)


@router.get("/jobs/{id}/workers/{n}/logs", openapi_extra=_TEXT)
def get_worker_logs(request: Request, id: str, n: int, follow: bool = False) -> HttpResponseBase:
    """Give a worker's logs, which outlast it."""
    job = _one(request, id)
    return _logs(request, job, [_numbered(list(job.workers.all()), n)], follow)


@router.get("/jobs/{id}/workers/{n}/outputs", openapi_extra=_ARCHIVE)
def download_worker_outputs(request: Request, id: str, n: int) -> HttpResponseBase:
    """Download a worker's /outputs, which outlast it, as a gzipped tar.

    A 202 means: still packing, ask again.
    """
    worker = _numbered(list(_one(request, id).workers.all()), n)
    return archives.archive_of(worker.volume, "outputs", worker.name, request.auth)


@router.get("/jobs/{id}/workers/{n}/files", response=FolderOut)
def list_outputs(request: Request, id: str, n: int) -> HttpResponseBase | Listing:
    """List the top of a worker's /outputs."""
    return get_output(request, id, n, "")


@router.get("/jobs/{id}/workers/{n}/files/{path:path}", response=FolderOut, openapi_extra=_BYTES_TOO)
def get_output(request: Request, id: str, n: int, path: str) -> HttpResponseBase | Listing:
    """Give a file's bytes or a folder's `items`, from a worker's /outputs. A 202 means: ask again."""
    worker = _numbered(list(_one(request, id).workers.all()), n)
    return files.answer(worker.volume, "outputs", path, request.auth)


@router.get("/jobs/{id}/workers/{n}/archive", openapi_extra=_ARCHIVE)
def download_worker_files(request: Request, id: str, n: int) -> HttpResponseBase:
    """Download a worker's /notebooks, in which its command began.

    These go when the worker is deleted or cleaned up.
    """
    worker = get_worker(request, id, n)
    return archives.archive_of(worker.volume, "notebooks", f"{worker.name}-files", request.auth)
