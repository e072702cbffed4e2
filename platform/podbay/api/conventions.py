"""What all routes have in common: bodies, pages, errors and look-ups."""

from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model, QuerySet
from ninja import Field, Schema
from ninja.pagination import LimitOffsetPagination
from pydantic import BaseModel, ConfigDict, field_validator

from workspaces.errors import NotFound

M = TypeVar("M", bound=Model)
MAX_PAGE = 500


class Body(BaseModel):
    """A misspelt field is refused, not ignored. A null counts as left out, unless a field says otherwise."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _storable(cls, value: object) -> object:
        if isinstance(value, str) and "\0" in value:
            raise ValueError("it holds a NUL character")
        return value

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class Pages(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=MAX_PAGE)
        offset: int = Field(0, ge=0, le=2**31)


class Problem(Schema):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs to match.")
    detail: str = Field(description="What happened.")
    remedy: str = Field(description="What to try.")
    field: str | None = Field(description="The field of the request that is at fault, if one is.")


def answers_with(content_type: str) -> dict[str, Any]:
    """For the schema of a route whose answer is not JSON."""
    return {"responses": {200: {"content": {content_type: {}}}}}


def find(rows: QuerySet[M], id: str, what: str) -> M:
    """By UUID. One that is malformed names nothing, just as one that is somebody else's."""
    try:
        return rows.get(pk=UUID(id))
    except (ValueError, rows.model.DoesNotExist):  # type: ignore[attr-defined]
        raise NotFound(what) from None


def find_by(rows: QuerySet[M], what: str, **lookup: object) -> M:
    if row := rows.filter(**lookup).first():
        return row
    raise NotFound(what)
