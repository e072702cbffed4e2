from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from podbay.administration import listings
from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Body, Pages, find
from workspaces.models import Move, Workspace
from workspaces.storage import moves

router = Router(tags=["Administration: storage"])


class StoredWorkspace(Schema):
    id: UUID
    name: str
    owner: str = Field(alias="owner.username")
    project: UUID = Field(alias="project_id")
    storage_pool: str = Field(description="Blank while it has no files anywhere.")
    disk_bytes: int
    live: bool = Field(description="It has a live session.")
    moving: bool


class DeletedWorkspace(Schema):
    id: UUID
    name: str
    owner: str = Field(alias="owner.username")
    for_job: bool = Field(description="It is the folder of a deleted job's worker.")
    storage_pool: str
    disk_bytes: int
    deleted_at: datetime


class MoveOut(Schema):
    id: UUID
    workspace_id: UUID
    from_pool: str
    to_pool: str
    state: Move.State
    message: str = Field(description="Why it failed, or what it left behind.")
    digest: str = Field(description="Of the files, as the old pool's host read them.")
    created_at: datetime
    ended_at: datetime | None


class NewMove(Body):
    storage_pool: str


@router.get("/workspaces", response=list[StoredWorkspace])
@paginate(Pages)
def list_all_workspaces(
    request: Request, user: str = "", storage_pool: str = "", search: str = ""
) -> QuerySet[Workspace]:
    return listings.workspaces(user=user, storage_pool=storage_pool, search=search)


@router.get("/trash", response=list[DeletedWorkspace])
@paginate(Pages)
def list_all_trash(request: Request, user: str = "") -> QuerySet[Workspace]:
    """Everybody's, the largest first. `DELETE /trash/{id}` removes one for good."""
    return listings.trash(user=user)


@router.post("/workspaces/{id}/move", response={201: MoveOut}, openapi_extra=idempotency.DOCUMENTED)
def move_workspace(request: Request, id: str, body: NewMove) -> Status[Move]:
    """Copies a stopped workspace to another pool, and removes the old copy once the new one is verified."""
    workspace = find(listings.workspaces(), id, "workspace")
    move_id = idempotency.once(
        request, lambda: moves.move(workspace, body.storage_pool, actor=request.auth).id
    )
    return Status(201, get_move(request, move_id))


@router.get("/moves", response=list[MoveOut])
@paginate(Pages)
def list_moves(request: Request, workspace: UUID | None = None) -> QuerySet[Move]:
    return Move.objects.filter(workspace=workspace) if workspace else Move.objects.all()


@router.get("/moves/{id}", response=MoveOut)
def get_move(request: Request, id: str) -> Move:
    return find(Move.objects.all(), id, "move")
