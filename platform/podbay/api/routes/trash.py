"""Routes for the trash."""

from django.db.models import F, QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.api.auth import Request
from podbay.api.conventions import Pages, find
from podbay.api.routes.projects import find_project
from podbay.api.routes.workspaces import get_workspace
from podbay.api.serializers import DeletedWorkspace, ProjectOut, WorkspaceOut
from workspaces.models import Project, Volume, Workspace
from workspaces.projects import trash as project_trash
from workspaces.storage import trash

router = Router(tags=["Trash"])


def _deleted_projects(request: Request) -> QuerySet[Project]:
    return Project.objects.in_trash_of(request.auth).annotate(role=F("memberships__role"))


@router.get("/trash", response=list[WorkspaceOut])
@paginate(Pages)
def list_trash(request: Request, name: str | None = None) -> QuerySet[Workspace]:
    """List deleted workspaces. They count against disk quotas."""
    deleted = Workspace.objects.in_trash_of(request.auth).with_sessions()
    return deleted if name is None else deleted.filter(name=name)


@router.get("/trash/jobs", response=list[DeletedWorkspace])
@paginate(Pages)
def list_deleted_jobs_folders(request: Request) -> QuerySet[Volume]:
    """List the folders of deleted jobs' workers. They count against disk quotas too."""
    return Volume.objects.in_trash_of(request.auth).of_jobs().select_related("owner")


@router.delete("/trash/jobs", response={204: None})
def purge_deleted_jobs_folders(request: Request) -> Status[None]:
    """Empty your trash of jobs' folders alone."""
    trash.empty(actor=request.auth, only_jobs=True)
    return Status(204, None)


@router.get("/trash/projects", response=list[ProjectOut])
@paginate(Pages)
def list_deleted_projects(request: Request, name: str | None = None) -> QuerySet[Project]:
    """List the deleted projects that you own."""
    return _deleted_projects(request) if name is None else _deleted_projects(request).filter(name=name)


@router.post("/trash/projects/{id}/restore", response=ProjectOut)
def restore_project(request: Request, id: str) -> Project:
    """Bring a project back, with its members, workspaces and jobs. Its reservations are gone."""
    project_trash.restore(find(_deleted_projects(request), id, "project in the trash"), actor=request.auth)
    return find_project(request, id)


@router.delete("/trash/projects/{id}", response={204: None})
def purge_project(request: Request, id: str) -> Status[None]:
    """Remove a deleted project for good, with its /storage."""
    project_trash.purge(find(_deleted_projects(request), id, "project in the trash"), actor=request.auth)
    return Status(204, None)


@router.delete("/trash", response={204: None})
def empty_trash(request: Request) -> Status[None]:
    """Remove for good the deleted workspaces that you made, and your projects and all in them."""
    project_trash.empty(actor=request.auth)
    return Status(204, None)


@router.delete("/trash/{id}", response={204: None})
def purge_workspace(request: Request, id: str) -> Status[None]:
    """Remove a deleted workspace's files and logs for good. An administrator may do this to anybody's."""
    trash.purge(find(trash.known_to(request.auth), id, "workspace in the trash"), actor=request.auth)
    return Status(204, None)


@router.post("/trash/{id}/restore", response=WorkspaceOut)
def restore_workspace(request: Request, id: str) -> Workspace:
    """Bring a workspace back from the trash."""
    deleted = find(Workspace.objects.in_trash_of(request.auth), id, "workspace in the trash")
    trash.restore(deleted, actor=request.auth)
    return get_workspace(request, id)
