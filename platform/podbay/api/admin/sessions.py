"""Administrators' routes for everybody's sessions."""

from typing import Literal
from uuid import UUID

from django.db.models import QuerySet
from ninja import Router
from ninja.pagination import paginate

from podbay.administration import listings
from podbay.api.admin.common import reason_in
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find
from podbay.api.schemas.admin import Reason
from podbay.api.serializers import AdminSessionOut
from workspaces.models import Session
from workspaces.sessions import actions as sessions

router = Router(tags=["Administration: sessions"])


@router.get("/sessions", response=list[AdminSessionOut])
@paginate(Pages)
def list_all_sessions(
    request: Request,
    state: Literal["live", "queued", "starting", "running", "stopping", "stopped", "failed"] | None = None,
    user: str = "",
    host: str = "",
    workspace: UUID | None = None,
) -> QuerySet[Session]:
    """List everybody's sessions."""
    return listings.sessions(state=state or "", user=user, host=host, workspace=workspace)


@router.get("/sessions/{id}", response=AdminSessionOut)
def get_any_session(request: Request, id: str) -> Session:
    return find(listings.sessions(), id, "session")


@router.post("/sessions/{id}/stop", response=AdminSessionOut)
def stop_any_session(request: Request, id: str, body: Reason | None = None) -> Session:
    """Stop anybody's session. Its owner is shown the reason."""
    chosen = Session.objects.filter(pk=get_any_session(request, id).pk)
    sessions.stop_as_admin(chosen, actor=request.auth, why=reason_in(body))
    return get_any_session(request, id)
