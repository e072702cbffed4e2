from typing import cast

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.accounts.people import reach_of
from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find
from podbay.api.schemas import NewWorkspace, StartOptions, WorkspaceChange, WorkspaceOut
from workspaces.lifecycle import sessions, workspaces
from workspaces.models import Workspace

router = Router(tags=["Workspaces"])


def _mine(request: Request) -> QuerySet[Workspace]:
    return Workspace.objects.visible_to(request.auth).with_sessions()


def _one(request: Request, id: str) -> Workspace:
    return find(_mine(request), id, "workspace")


@router.get("/workspaces", response=list[WorkspaceOut])
@paginate(Pages)
def list_workspaces(request: Request, name: str | None = None) -> QuerySet[Workspace]:
    return _mine(request) if name is None else _mine(request).filter(name=name)


@router.post("/workspaces", response={201: WorkspaceOut}, openapi_extra=idempotency.DOCUMENTED)
def create_workspace(request: Request, body: NewWorkspace) -> Status[Workspace]:
    """A name is enough. If the start is refused, nothing is created."""
    fields = body.given()
    options = {name: fields.pop(name) for name in ("project", "template", "start") if name in fields}
    recipe, user = cast(workspaces.Recipe, fields), request.auth
    id = idempotency.once(
        request, lambda: workspaces.create(recipe, actor=user, reach=reach_of(user), **options).id
    )
    return Status(201, _one(request, id))


@router.get("/workspaces/{id}", response=WorkspaceOut)
def get_workspace(request: Request, id: str) -> Workspace:
    return _one(request, id)


@router.patch("/workspaces/{id}", response=WorkspaceOut)
def change_workspace(request: Request, id: str, body: WorkspaceChange) -> Workspace:
    """A new name shows at once; the rest applies from the next start."""
    recipe = cast(workspaces.Recipe, body.given())
    workspaces.change(_one(request, id), recipe, actor=request.auth, reach=reach_of(request.auth))
    return _one(request, id)


@router.delete("/workspaces/{id}", response={204: None})
def delete_workspace(request: Request, id: str) -> Status[None]:
    """Stops it, and puts its files in the trash."""
    workspaces.delete(_one(request, id), actor=request.auth)
    return Status(204, None)


@router.post("/workspaces/{id}/start", response=WorkspaceOut, openapi_extra=idempotency.DOCUMENTED)
def start_workspace(request: Request, id: str, body: StartOptions | None = None) -> Workspace:
    """Starts it or queues it. Starting it again alike changes nothing."""
    workspace, options = _one(request, id), body.given() if body else {}
    idempotency.once(request, lambda: sessions.start(workspace, actor=request.auth, **options).id)
    return _one(request, id)


@router.post("/workspaces/{id}/stop", response=WorkspaceOut)
def stop_workspace(request: Request, id: str) -> Workspace:
    """Stops its sessions, and leaves the queue."""
    sessions.stop(_one(request, id), actor=request.auth)
    return _one(request, id)


@router.post("/workspaces/{id}/open-files", response=WorkspaceOut, openapi_extra=idempotency.DOCUMENTED)
def open_without_ipus(request: Request, id: str) -> Workspace:
    """Starts a small session that needs no turn and no quota. A place in the queue is kept."""
    workspace = _one(request, id)
    idempotency.once(request, lambda: sessions.open_files(workspace, actor=request.auth).id)
    return _one(request, id)


@router.post("/workspaces/{id}/switch", response=WorkspaceOut)
def switch_to_ipus(request: Request, id: str) -> Workspace:
    """Takes up an offered turn: the session without IPUs stops, and the queued one starts."""
    sessions.switch(_one(request, id), actor=request.auth)
    return _one(request, id)
