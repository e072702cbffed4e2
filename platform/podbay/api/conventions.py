"""What all routes have in common: pages and look-ups."""

from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model, Q, QuerySet
from ninja import Field, Schema
from ninja.pagination import LimitOffsetPagination

from podbay.accounts.models import User
from podbay.api.schemas.base import MAX_PAGE
from workspaces.errors import NotFound
from workspaces.models import Project

M = TypeVar("M", bound=Model)


class Pages(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=MAX_PAGE)
        offset: int = Field(0, ge=0, le=2**31)


def answers_with(content_type: str) -> dict[str, Any]:
    """Describe, for the schema, a route whose answer is not JSON."""
    return {"responses": {200: {"content": {content_type: {}}}}}


def find(rows: QuerySet[M], id: str, what: str) -> M:
    """Find a row by its UUID. One that is malformed names nothing, just as one that is somebody else's."""
    try:
        return rows.get(pk=UUID(id))
    except (ValueError, rows.model.DoesNotExist):  # type: ignore[attr-defined]
        raise NotFound(what) from None


def find_by(rows: QuerySet[M], what: str, **lookup: object) -> M:
    """Find a row, or refuse with a 404 that names `what`."""
    if row := rows.filter(**lookup).first():
        return row
    raise NotFound(what)


def narrowed(
    work: QuerySet[M], user: User, name: str | None, project: str, owner: str, search: str
) -> QuerySet[M]:
    """Apply the filters that the lists of workspaces, jobs and deployments take."""
    if name is not None:
        work = work.filter(name=name)
    if project:
        work = work.filter(project__in=Project.objects.visible_to(user).called(project).values("pk"))
    if owner:
        work = work.filter(owner__username__iexact=owner)
    if search:
        work = work.filter(Q(name__icontains=search) | Q(owner__username__icontains=search))
    return work
