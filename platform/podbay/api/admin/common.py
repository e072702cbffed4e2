"""What the administrators' routes share."""

from django.db.models import QuerySet
from ninja import Field

from podbay.api.conventions import Body, M
from workspaces.errors import NotFound


class Reason(Body):
    reason: str | None = Field(None, description="One line, which the sessions' owners see.")


def reason_in(body: Reason | None) -> str:
    return (body and body.reason) or ""


def find_by(rows: QuerySet[M], what: str, **lookup: object) -> M:
    if row := rows.filter(**lookup).first():
        return row
    raise NotFound(what)
