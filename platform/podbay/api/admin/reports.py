"""Administrators' routes for the overview, usage and the audit log."""

from datetime import date
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Router
from ninja.pagination import paginate

from podbay.administration import listings
from podbay.administration.overview import Overview, overview
from podbay.administration.usage import Grouping, Row, Usage
from podbay.api.auth import Request
from podbay.api.conventions import Pages
from podbay.api.schemas.admin import UsageOut
from podbay.api.serializers import EventOut, OverviewOut
from workspaces.models import Event

router = Router(tags=["Administration: usage and the audit log"])


@router.get("/overview", response=OverviewOut)
def get_overview(request: Request) -> Overview:
    """Say who holds IPUs and whether they use them, and give the queue, the disks and the last week."""
    return overview()


@router.get("/usage", response=list[UsageOut])
@paginate(Pages)
def get_usage(
    request: Request,
    since: date | None = None,
    until: date | None = None,
    by: Grouping = "user",
    user: str = "",
) -> list[Row]:
    """List IPU-hours from `since` to `until`, both included, in UTC. By default the last 30 days."""
    return Usage(since, until, user).rows(by)


@router.get("/usage.csv", openapi_extra={"responses": {200: {"content": {"text/csv": {}}}}})
def get_usage_csv(
    request: Request,
    since: date | None = None,
    until: date | None = None,
    by: Grouping = "user",
    user: str = "",
) -> HttpResponse:
    """Download IPU-hours as CSV, unpaged."""
    return Usage(since, until, user).as_csv(by)


@router.get("/events", response=list[EventOut])
@paginate(Pages)
def list_events(
    request: Request, kind: str = "", user: str = "", host: str = "", workspace: UUID | None = None
) -> QuerySet[Event]:
    """List the audit log, newest first.

    `kind` is a prefix; `user` matches what they did, and what was done to them.
    """
    return listings.events(kind=kind, user=user, host=host, workspace=workspace)
