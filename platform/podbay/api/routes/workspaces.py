"""Routes for workspaces, and their files."""

from typing import cast

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.accounts.people import reach_of
from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, answers_with, find, narrowed
from podbay.api.schemas.workspaces import (
    ConsentOut,
    FolderOut,
    ForkOptions,
    NewWorkspace,
    StartOptions,
    WorkspaceChange,
)
from podbay.api.serializers import WorkspaceOut
from podbay.streams import archives, files
from workspaces.access import consents
from workspaces.models import Workspace
from workspaces.projects import workspaces
from workspaces.protocol import Listing
from workspaces.sessions import actions as sessions
from workspaces.storage import copies, trash

router = Router(tags=["Workspaces"])

_BYTES_TOO = answers_with("application/octet-stream")


def _mine(request: Request) -> QuerySet[Workspace]:
    return Workspace.objects.visible_to(request.auth).with_sessions()


def _one(request: Request, id: str) -> Workspace:
    return find(_mine(request), id, "workspace")


def _to_change(request: Request, id: str) -> Workspace:
    """Find a workspace without loading its sessions, which an action reads for itself."""
    return find(Workspace.objects.visible_to(request.auth), id, "workspace")


@router.get("/workspaces", response=list[WorkspaceOut])
@paginate(Pages)
def list_workspaces(
    request: Request, name: str | None = None, project: str = "", owner: str = "", search: str = ""
) -> QuerySet[Workspace]:
    """List the workspaces that you see.

    `project` is an id or a name, `owner` a username, and `search` part of a workspace's name or its owner's.
    """
    return narrowed(_mine(request), request.auth, name, project, owner, search)


@router.post("/workspaces", response={201: WorkspaceOut}, openapi_extra=idempotency.DOCUMENTED)
def create_workspace(request: Request, body: NewWorkspace) -> Status[Workspace]:
    """Create a workspace. A name is enough. If the start is refused, nothing is created."""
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
    """Change a workspace. A new name shows at once; the rest applies from the next start."""
    recipe = cast(workspaces.Recipe, body.given())
    workspaces.change(_to_change(request, id), recipe, actor=request.auth, reach=reach_of(request.auth))
    return _one(request, id)


@router.delete("/workspaces/{id}", response={204: None})
def delete_workspace(request: Request, id: str) -> Status[None]:
    """Stop a workspace, and put its files in the trash."""
    trash.delete(_to_change(request, id), actor=request.auth)
    return Status(204, None)


@router.post("/workspaces/{id}/start", response=WorkspaceOut, openapi_extra=idempotency.DOCUMENTED)
def start_workspace(request: Request, id: str, body: StartOptions | None = None) -> Workspace:
    """Start a workspace, or queue it. Starting it again alike changes nothing."""
    workspace, options = _to_change(request, id), body.given() if body else {}
    idempotency.once(request, lambda: sessions.start(workspace, actor=request.auth, **options).id)
    return _one(request, id)


@router.post("/workspaces/{id}/stop", response=WorkspaceOut)
def stop_workspace(request: Request, id: str) -> Workspace:
    """Stop a workspace's sessions, and leave the queue."""
    sessions.stop(_to_change(request, id), actor=request.auth)
    return _one(request, id)


@router.post("/workspaces/{id}/open-files", response=WorkspaceOut, openapi_extra=idempotency.DOCUMENTED)
def open_without_ipus(request: Request, id: str) -> Workspace:
    """Start a small session that needs no turn and no quota. A place in the queue is kept."""
    workspace = _to_change(request, id)
    idempotency.once(request, lambda: sessions.open_files(workspace, actor=request.auth).id)
    return _one(request, id)


@router.post("/workspaces/{id}/switch", response=WorkspaceOut)
def switch_to_ipus(request: Request, id: str) -> Workspace:
    """Take up an offered turn: the session without IPUs stops, and the queued one starts."""
    sessions.switch(_to_change(request, id), actor=request.auth)
    return _one(request, id)


@router.post("/workspaces/{id}/fork", response={201: WorkspaceOut}, openapi_extra=idempotency.DOCUMENTED)
def fork_workspace(request: Request, id: str, body: ForkOptions | None = None) -> Status[Workspace]:
    """Make a new workspace with this one's files and packages, and your own home folder there."""
    source, options = _to_change(request, id), body.given() if body else {}
    fork_id = idempotency.once(request, lambda: copies.fork(source, actor=request.auth, **options).id)
    return Status(201, _one(request, fork_id))


@router.get("/workspaces/{id}/archive", openapi_extra=answers_with("application/gzip"))
def download_workspace(request: Request, id: str) -> HttpResponseBase:
    """Download a workspace's files as a gzipped tar.

    A 202 means that they are still being packed: ask again.
    """
    workspace = _to_change(request, id)
    return archives.archive_of(workspace, "notebooks", workspace.name, request.auth)


@router.post("/workspaces/{id}/reset-environment", response=WorkspaceOut)
def reset_environment(request: Request, id: str) -> Workspace:
    """Have the next start remove the packages, and install the recipe's afresh. The files stay."""
    workspaces.reset_environment(_to_change(request, id), actor=request.auth)
    return _one(request, id)


@router.post("/workspaces/{id}/upgrade-image", response=WorkspaceOut)
def upgrade_image(request: Request, id: str) -> Workspace:
    """Have the next start take the newest version of the image."""
    workspaces.upgrade_image(_to_change(request, id), actor=request.auth)
    return _one(request, id)


@router.get("/workspaces/{id}/files", response=FolderOut)
def list_files(request: Request, id: str) -> HttpResponseBase | Listing:
    """List the top of a workspace's files, whether or not a session runs."""
    return get_file(request, id, "")


@router.get("/workspaces/{id}/files/", response=FolderOut, include_in_schema=False)
def list_files_with_a_slash(request: Request, id: str) -> HttpResponseBase | Listing:
    return get_file(request, id, "")


@router.get("/workspaces/{id}/files/{path:path}", response=FolderOut, openapi_extra=_BYTES_TOO)
def get_file(request: Request, id: str, path: str) -> HttpResponseBase | Listing:
    """Give a file's bytes or a folder's `items`, whether or not a session runs. No link is followed.

    A 202 means that a large file is still on its way: ask again.
    """
    return files.answer(_to_change(request, id), "notebooks", path, request.auth)


@router.get("/workspaces/{id}/own-secrets", response=ConsentOut)
def get_consent(request: Request, id: str) -> dict[str, bool]:
    """Say whether your own secrets enter your sessions of this workspace."""
    return {"given": consents.is_given(_to_change(request, id), request.auth.pk)}


@router.put("/workspaces/{id}/own-secrets", response=ConsentOut)
def allow_own_secrets(request: Request, id: str) -> dict[str, bool]:
    """Let your own secrets in from its next start. Its packages and scripts can then read them."""
    workspaces.set_consent(_to_change(request, id), True, actor=request.auth)
    return get_consent(request, id)


@router.delete("/workspaces/{id}/own-secrets", response=ConsentOut)
def withhold_own_secrets(request: Request, id: str) -> dict[str, bool]:
    """Keep your own secrets out from its next start."""
    workspaces.set_consent(_to_change(request, id), False, actor=request.auth)
    return get_consent(request, id)
