"""Routes for projects, with their members and secrets."""

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find, find_by
from podbay.api.schemas.projects import MemberRole, ProjectName, SecretValue
from podbay.api.serializers import MemberOut, ProjectOut, SecretOut
from workspaces.models import Membership, Project, Role, Secret
from workspaces.projects import actions as projects
from workspaces.projects import secrets

router = Router(tags=["Projects"])


def _one(request: Request, id: str) -> Project:
    return find(Project.objects.visible_to(request.auth), id, "project")


@router.get("/projects", response=list[ProjectOut])
@paginate(Pages)
def list_projects(request: Request, name: str | None = None) -> QuerySet[Project]:
    mine = Project.objects.visible_to(request.auth)
    return mine if name is None else mine.filter(name=name)


@router.post("/projects", response={201: ProjectOut}, openapi_extra=idempotency.DOCUMENTED)
def create_project(request: Request, body: ProjectName) -> Status[Project]:
    id = idempotency.once(request, lambda: projects.create(body.name, actor=request.auth).id)
    return Status(201, _one(request, id))


@router.get("/projects/{id}", response=ProjectOut)
def get_project(request: Request, id: str) -> Project:
    return _one(request, id)


@router.patch("/projects/{id}", response=ProjectOut)
def rename_project(request: Request, id: str, body: ProjectName) -> Project:
    projects.rename(_one(request, id), body.name, actor=request.auth)
    return _one(request, id)


@router.get("/projects/{id}/members", response=list[MemberOut])
@paginate(Pages)
def list_members(request: Request, id: str) -> QuerySet[Membership]:
    return _one(request, id).memberships.select_related("user")


@router.put("/projects/{id}/members/{username}", response=MemberOut)
def set_member(request: Request, id: str, username: str, body: MemberRole) -> Membership:
    """Add a member, or change their role."""
    return projects.set_member(_one(request, id), username, Role(body.role), actor=request.auth)


@router.delete("/projects/{id}/members/{username}", response={204: None})
def remove_member(request: Request, id: str, username: str) -> Status[None]:
    """Remove a member. Their sessions and jobs in the project stop, and their workspaces pass to an owner."""
    member = find_by(_one(request, id).memberships.all(), "member", user__username__iexact=username)
    projects.remove_member(member, actor=request.auth)
    return Status(204, None)


@router.get("/projects/{id}/secrets", response=list[SecretOut])
@paginate(Pages)
def list_secrets(request: Request, id: str) -> QuerySet[Secret]:
    """List the names of a project's secrets. No route gives a value back."""
    return _one(request, id).secrets.select_related("only_for")


@router.put("/projects/{id}/secrets/{name}", response=SecretOut)
def store_secret(request: Request, id: str, name: str, body: SecretValue) -> Secret:
    """Store a secret.

    The project's sessions get it as a variable from their next start, and whoever uses one can read it.
    """
    return secrets.store(_one(request, id), name, actor=request.auth, **body.given())


@router.delete("/projects/{id}/secrets/{name}", response={204: None})
def delete_secret(request: Request, id: str, name: str) -> Status[None]:
    secrets.delete(find_by(_one(request, id).secrets.all(), "secret", name=name), actor=request.auth)
    return Status(204, None)
