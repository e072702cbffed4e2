"""Routes for deployments."""

from typing import Any, cast

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.api.auth import Request
from podbay.api.conventions import Pages, answers_with, find, narrowed
from podbay.api.schemas.deployments import DeploymentChange, NewDeployment, Rollback, TrafficOut
from podbay.api.serializers import DeploymentOut, DeploymentWithKey, DeploymentWithVersions
from workspaces.deployments import actions as deployments
from workspaces.deployments import logs, traffic
from workspaces.deployments.versions import Serving, Source
from workspaces.errors import Invalid, NotFound
from workspaces.models import Deployment, Job, Traffic, Workspace

router = Router(tags=["Deployments"])

_ONE_SOURCE = "Give the id of a workspace, or that of a job and the number of its worker."


def _one(request: Request, id: object) -> Deployment:
    return find(Deployment.objects.visible_to(request.auth), str(id), "deployment")


def _with_key(deployment: Deployment, key: str) -> Deployment:
    vars(deployment)["key"] = key
    return deployment


def _take_source(request: Request, fields: dict[str, Any]) -> Source | None:
    """Remove the fields that name a source, and find that."""
    workspace, job_id, number = (fields.pop(name, None) for name in ("workspace", "job", "worker"))
    if job_id is None and number is None:
        mine = Workspace.objects.visible_to(request.auth)
        return (
            None
            if workspace is None
            else Source.of_workspace(find(mine, workspace, "workspace"), request.auth)
        )
    if job_id is None or workspace is not None:
        raise Invalid("invalid_source", "A deployment has one source.", _ONE_SOURCE, field="job")
    job = find(Job.objects.visible_to(request.auth), job_id, "job")
    if number is None and job.desired > 1:
        raise Invalid("invalid_source", "The job has several runs.", _ONE_SOURCE, field="worker")
    if not (worker := next((each for each in job.workers.all() if each.number == (number or 0)), None)):
        raise NotFound("worker")
    return Source.of_run(worker, request.auth)


@router.post("/deployments", response={201: DeploymentWithKey})
def create_deployment(request: Request, body: NewDeployment) -> Status[Deployment]:
    """Serve a snapshot of a workspace, or of a job's run. Only this answer has the key."""
    fields = body.given()
    if not (source := _take_source(request, fields)):
        raise Invalid("invalid_source", "There is nothing to serve.", _ONE_SOURCE, field="workspace")
    name, idle_seconds = fields.pop("name"), fields.pop("idle_seconds", None)
    made, key = deployments.create(
        name, source, cast(Serving, fields), actor=request.auth, idle_seconds=idle_seconds
    )
    return Status(201, _with_key(_one(request, made.id), key))


@router.get("/deployments", response=list[DeploymentOut])
@paginate(Pages)
def list_deployments(
    request: Request, name: str | None = None, project: str = "", owner: str = "", search: str = ""
) -> QuerySet[Deployment]:
    """List the deployments that you see. The filters are as for workspaces."""
    return narrowed(Deployment.objects.visible_to(request.auth), request.auth, name, project, owner, search)


@router.get("/deployments/{id}", response=DeploymentWithVersions)
def get_deployment(request: Request, id: str) -> Deployment:
    return _one(request, id)


@router.patch("/deployments/{id}", response=DeploymentWithVersions)
def change_deployment(request: Request, id: str, body: DeploymentChange) -> Deployment:
    """Change a deployment. All but `name` and `idle_seconds` make a version, which takes over when ready.

    That has a new snapshot of the `workspace` or the `job`. With neither, a `path` takes one of the last
    workspace, and any other change keeps the files as they are.
    """
    deployment, fields = _one(request, id), body.given()
    source = _take_source(request, fields)
    own = {name: fields.pop(name) for name in ("name", "idle_seconds") if name in fields}
    deployments.change(deployment, source, cast(Serving, fields), actor=request.auth, **own)
    return _one(request, id)


@router.delete("/deployments/{id}", response={204: None})
def delete_deployment(request: Request, id: str) -> Status[None]:
    """Stop a deployment for good. Its address and its key end with it."""
    deployments.delete(_one(request, id), actor=request.auth)
    return Status(204, None)


@router.post("/deployments/{id}/rollback", response=DeploymentWithVersions)
def roll_back_deployment(request: Request, id: str, body: Rollback | None = None) -> Deployment:
    """Go back to an earlier version, once that is ready. During an update, call that off."""
    deployments.roll_back(_one(request, id), actor=request.auth, number=body.version if body else None)
    return _one(request, id)


@router.post("/deployments/{id}/key", response=DeploymentWithKey)
def rotate_deployment_key(request: Request, id: str) -> Deployment:
    """Make a new key. The old one ends within two seconds."""
    key = deployments.rotate_key(_one(request, id), actor=request.auth)
    return _with_key(_one(request, id), key)


@router.post("/deployments/{id}/start", response=DeploymentWithVersions)
def start_deployment(request: Request, id: str) -> Deployment:
    """Wake a deployment, or try one that has failed again."""
    deployments.start(_one(request, id), actor=request.auth)
    return _one(request, id)


@router.post("/deployments/{id}/sleep", response=DeploymentWithVersions)
def put_deployment_to_sleep(request: Request, id: str) -> Deployment:
    """Free its machine now, until its next request."""
    deployments.put_to_sleep(_one(request, id), actor=request.auth)
    return _one(request, id)


@router.get("/deployments/{id}/logs", openapi_extra=answers_with("text/plain"))
def get_deployment_logs(request: Request, id: str) -> HttpResponse:
    """Give the logs of its last ten starts."""
    return HttpResponse(logs.text_of(_one(request, id)), content_type="text/plain; charset=utf-8")


@router.get("/deployments/{id}/traffic", response=list[TrafficOut])
@paginate(Pages)
def list_deployment_traffic(request: Request, id: str) -> QuerySet[Traffic]:
    """Count its requests and their latency, for each minute of the last day that had any."""
    return traffic.of(_one(request, id))
