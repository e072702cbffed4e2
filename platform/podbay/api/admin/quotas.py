"""Administrators' routes for projects, and for the quotas of people and projects."""

from django.db.models import QuerySet
from django.utils import timezone
from ninja import Router
from ninja.pagination import paginate

from podbay.accounts.models import User
from podbay.administration import listings
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find, find_by
from podbay.api.schemas.accounts import QuotaChange, QuotaOut
from podbay.api.schemas.admin import NewOwner
from podbay.api.serializers import AdminProjectOut
from workspaces.models import Project
from workspaces.projects import succession
from workspaces.quotas import actions as quotas
from workspaces.quotas import allowances

router = Router(tags=["Administration: projects and quotas"])


def _standing(holder: User | Project, allowance: allowances.Allowance) -> dict[str, allowances.Limits]:
    used = allowance.used(timezone.now())
    return {"quota": listings.own_quota(holder), "limits": allowance.limits, "usage": used}


@router.get("/projects", response=list[AdminProjectOut])
@paginate(Pages)
def list_all_projects(request: Request, search: str = "") -> QuerySet[Project]:
    return listings.projects(search=search)


@router.put("/projects/{id}/owner", response=AdminProjectOut)
def appoint_project_owner(request: Request, id: str, body: NewOwner) -> Project:
    """Give an owner to a project that has none who can sign in. They can then restore it from the trash."""
    succession.appoint_owner(find(listings.projects(), id, "project"), body.username, actor=request.auth)
    return find(listings.projects(), id, "project")


@router.get("/projects/{id}/quota", response=QuotaOut)
def get_project_quota(request: Request, id: str) -> dict[str, allowances.Limits]:
    project = find(listings.projects(), id, "project")
    return _standing(project, allowances.project_allowance(project))


@router.patch("/projects/{id}/quota", response=QuotaOut)
def change_project_quota(request: Request, id: str, body: QuotaChange) -> dict[str, allowances.Limits]:
    quotas.change_quota(find(listings.projects(), id, "project"), body.given(), actor=request.auth)
    return get_project_quota(request, id)


@router.get("/users/{id}/quota", response=QuotaOut)
def get_user_quota(request: Request, id: int) -> dict[str, allowances.Limits]:
    user = find_by(listings.users(), "user", pk=id)
    return _standing(user, allowances.user_allowance(user))


@router.patch("/users/{id}/quota", response=QuotaOut)
def change_user_quota(request: Request, id: int, body: QuotaChange) -> dict[str, allowances.Limits]:
    """Change a person's quota. Sessions that already run keep their IPUs."""
    quotas.change_quota(find_by(listings.users(), "user", pk=id), body.given(), actor=request.auth)
    return get_user_quota(request, id)
