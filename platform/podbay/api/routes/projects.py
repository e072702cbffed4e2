"""Routes for projects, with their variables and secrets."""

from django.db.models import QuerySet
from django.utils import timezone
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find, find_by
from podbay.api.schemas.accounts import Usage
from podbay.api.schemas.projects import ClassOutcome, ProjectName, SecretValue, VariableOut, VariableValue
from podbay.api.schemas.sessions import Extension
from podbay.api.serializers import ProjectOut, SecretOut
from workspaces.models import Project, Secret, Variable
from workspaces.projects import actions as projects
from workspaces.projects import classes, secrets, trash, variables
from workspaces.quotas import allowances

router = Router(tags=["Projects"])


def find_project(request: Request, id: str) -> Project:
    return find(Project.objects.visible_to(request.auth), id, "project")


@router.get("/projects", response=list[ProjectOut])
@paginate(Pages)
def list_projects(request: Request, name: str | None = None) -> QuerySet[Project]:
    mine = Project.objects.visible_to(request.auth)
    return mine if name is None else mine.filter(name=name)


@router.post("/projects", response={201: ProjectOut}, openapi_extra=idempotency.DOCUMENTED)
def create_project(request: Request, body: ProjectName) -> Status[Project]:
    id = idempotency.once(request, lambda: projects.create(body.name, actor=request.auth).id)
    return Status(201, find_project(request, id))


@router.get("/projects/{id}", response=ProjectOut)
def get_project(request: Request, id: str) -> Project:
    return find_project(request, id)


@router.patch("/projects/{id}", response=ProjectOut)
def rename_project(request: Request, id: str, body: ProjectName) -> Project:
    projects.rename(find_project(request, id), body.name, actor=request.auth)
    return find_project(request, id)


@router.delete("/projects/{id}", response={204: None})
def delete_project(request: Request, id: str) -> Status[None]:
    """Stop all that runs in a project, and put it in the trash with everything in it."""
    trash.delete(find_project(request, id), actor=request.auth)
    return Status(204, None)


@router.get("/projects/{id}/usage", response=Usage)
def get_project_usage(request: Request, id: str) -> dict[str, allowances.Limits]:
    """Give a project's quotas, and what it uses of them."""
    allowance = allowances.project_allowance(find_project(request, id))
    return {"quota": allowance.limits, "usage": allowance.used(timezone.now())}


@router.post("/projects/{id}/participants/stop", response=ClassOutcome)
def stop_participants(request: Request, id: str) -> classes.Outcome:
    """Stop every participant's workspace."""
    return classes.stop_all(find_project(request, id), actor=request.auth)


@router.post("/projects/{id}/participants/extend", response=ClassOutcome)
def extend_participants(request: Request, id: str, body: Extension) -> classes.Outcome:
    """Add time to every participant's running session that can have it."""
    return classes.extend_all(find_project(request, id), body.seconds, actor=request.auth)


@router.get("/projects/{id}/variables", response=list[VariableOut])
@paginate(Pages)
def list_variables(request: Request, id: str) -> QuerySet[Variable]:
    return find_project(request, id).variables.all()


@router.get("/projects/{id}/variables/{name}", response=VariableOut)
def get_variable(request: Request, id: str, name: str) -> Variable:
    return find_by(find_project(request, id).variables.all(), "variable", name=name)


@router.put("/projects/{id}/variables/{name}", response=VariableOut)
def store_variable(request: Request, id: str, name: str, body: VariableValue) -> Variable:
    """Store a variable that every member may read, and that no log masks."""
    return variables.store(find_project(request, id), name, body.value, actor=request.auth)


@router.delete("/projects/{id}/variables/{name}", response={204: None})
def delete_variable(request: Request, id: str, name: str) -> Status[None]:
    variables.delete(get_variable(request, id, name), actor=request.auth)
    return Status(204, None)


@router.get("/projects/{id}/secrets", response=list[SecretOut])
@paginate(Pages)
def list_secrets(request: Request, id: str) -> QuerySet[Secret]:
    """List the names of a project's secrets. No route gives a value back."""
    return secrets.listed_for(find_project(request, id), request.auth)


@router.put("/projects/{id}/secrets/{name}", response=SecretOut)
def store_secret(request: Request, id: str, name: str, body: SecretValue) -> Secret:
    """Store a secret.

    The project's sessions get it as a variable from their next start, and whoever uses one can read it.
    """
    return secrets.store(find_project(request, id), name, actor=request.auth, **body.given())


@router.delete("/projects/{id}/secrets/{name}", response={204: None})
def delete_secret(request: Request, id: str, name: str) -> Status[None]:
    listed = secrets.listed_for(find_project(request, id), request.auth)
    secrets.delete(find_by(listed, "secret", name=name), actor=request.auth)
    return Status(204, None)
