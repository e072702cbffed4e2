"""Administrators' routes for everybody's files, and for moves between storage pools."""

from uuid import UUID

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.administration import listings
from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find
from podbay.api.schemas.admin import NewMove
from podbay.api.serializers import DeletedWorkspace, MoveOut, StoredWorkspace
from workspaces.models import Move, Volume, Workspace
from workspaces.storage import moves

router = Router(tags=["Administration: storage"])


@router.get("/workspaces", response=list[StoredWorkspace])
@paginate(Pages)
def list_all_workspaces(
    request: Request, user: str = "", storage_pool: str = "", search: str = ""
) -> QuerySet[Workspace]:
    """List everybody's workspaces, with their sizes and pools."""
    return listings.workspaces(user=user, storage_pool=storage_pool, search=search)


@router.get("/trash", response=list[DeletedWorkspace])
@paginate(Pages)
def list_all_trash(request: Request, user: str = "") -> QuerySet[Volume]:
    """List everybody's trash, the largest first. `DELETE /trash/{id}` removes one for good."""
    return listings.trash(user=user)


@router.post("/workspaces/{id}/move", response={201: MoveOut}, openapi_extra=idempotency.DOCUMENTED)
def move_workspace(request: Request, id: str, body: NewMove) -> Status[Move]:
    """Copy a stopped workspace to another pool, and remove the old copy once the new one is verified."""
    workspace = find(listings.workspaces(), id, "workspace")
    move_id = idempotency.once(
        request, lambda: moves.move(workspace, body.storage_pool, actor=request.auth).id
    )
    return Status(201, get_move(request, move_id))


@router.get("/moves", response=list[MoveOut])
@paginate(Pages)
def list_moves(request: Request, workspace: UUID | None = None) -> QuerySet[Move]:
    return Move.objects.filter(volume=workspace) if workspace else Move.objects.all()


@router.get("/moves/{id}", response=MoveOut)
def get_move(request: Request, id: str) -> Move:
    return find(Move.objects.all(), id, "move")
