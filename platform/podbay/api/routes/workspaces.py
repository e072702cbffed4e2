from typing import cast

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.accounts.people import reach_of
from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, answers_with, find
from podbay.api.schemas.workspaces import ForkOptions, NewWorkspace, StartOptions, WorkspaceChange
from podbay.api.serializers import WorkspaceOut
from podbay.streams import archives
from workspaces.models import Workspace
from workspaces.projects import workspaces
from workspaces.sessions import actions as sessions
from workspaces.storage import copies, trash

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
    trash.delete(_one(request, id), actor=request.auth)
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


@router.post("/workspaces/{id}/fork", response={201: WorkspaceOut}, openapi_extra=idempotency.DOCUMENTED)
def fork_workspace(request: Request, id: str, body: ForkOptions | None = None) -> Status[Workspace]:
    """A new workspace with this one's files and packages, and the caller's own home folder there."""
    source, options = _one(request, id), body.given() if body else {}
    fork_id = idempotency.once(request, lambda: copies.fork(source, actor=request.auth, **options).id)
    return Status(201, _one(request, fork_id))


@router.get("/workspaces/{id}/archive", openapi_extra=answers_with("application/gzip"))
def download_workspace(request: Request, id: str) -> HttpResponseBase:
    """Its files as a gzipped tar. A 202 means that they are still being packed: ask again."""
    workspace = _one(request, id)
    return archives.archive_of(workspace, "notebooks", workspace.name, request.auth)


@router.post("/workspaces/{id}/reset-environment", response=WorkspaceOut)
def reset_environment(request: Request, id: str) -> Workspace:
    """The next start removes its packages and installs the recipe's afresh. Its files stay."""
    workspaces.reset_environment(_one(request, id), actor=request.auth)
    return _one(request, id)


@router.post("/workspaces/{id}/upgrade-image", response=WorkspaceOut)
def upgrade_image(request: Request, id: str) -> Workspace:
    """The next start takes the newest version of its image."""
    workspaces.upgrade_image(_one(request, id), actor=request.auth)
    return _one(request, id)


@router.get("/trash", response=list[WorkspaceOut])
@paginate(Pages)
def list_trash(request: Request, name: str | None = None, jobs: bool = False) -> QuerySet[Workspace]:
    """Deleted workspaces; or with `jobs`, the folders of deleted jobs. Both count against disk quotas."""
    deleted = Workspace.objects.in_trash_of(request.auth, jobs=jobs).with_sessions()
    return deleted if name is None else deleted.filter(name=name)


@router.delete("/trash", response={204: None})
def empty_trash(request: Request, jobs: bool = False) -> Status[None]:
    """Removes for good what you made, and all in projects that you own; with `jobs`, only jobs' folders."""
    trash.empty(actor=request.auth, only_jobs=jobs)
    return Status(204, None)


@router.delete("/trash/{id}", response={204: None})
def purge_workspace(request: Request, id: str) -> Status[None]:
    """Removes its files and logs for good. An administrator may do this to anybody's."""
    trash.purge(find(trash.known_to(request.auth), id, "workspace in the trash"), actor=request.auth)
    return Status(204, None)


@router.post("/trash/{id}/restore", response=WorkspaceOut)
def restore_workspace(request: Request, id: str) -> Workspace:
    deleted = find(Workspace.objects.in_trash_of(request.auth), id, "workspace in the trash")
    trash.restore(deleted, actor=request.auth)
    return _one(request, id)
