"""A workspace made from another: a fork, or the folder of a job that runs one of its files."""

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import Conflict, NotFound
from workspaces.models import Chore, Project, Role, State, Workspace
from workspaces.protocol import WORKING_FOLDERS
from workspaces.quotas import allowances
from workspaces.recipes.text import MAX_NAME_LENGTH, read_name
from workspaces.sessions import actions as sessions
from workspaces.storage import storage_tasks

_INHERITED = (
    *("repository", "ref", "link", "open_path", "template", "requirements_file", "pip_packages", "interface"),
    *("image_id", "image_alias", "image_version", "newer_image", "environment_epoch"),
    *("machine_type_id", "time_limit_seconds", "storage_pool", "filled", "commit", "disk_bytes"),
)


@exclusive()
def fork(
    source: Workspace, *, actor: User, name: str = "", project: str = "", start: bool = True
) -> Workspace:
    """Its owner's fork stays in its project. Anybody else's goes to their own, away from its secrets."""
    permissions.require(actor, source.project_id, Role.VIEWER)
    stays = not project and source.owner_id == actor.pk
    target = permissions.choose_project(actor, str(source.project_id) if stays else project)
    allowances.check_new_workspace(actor, target)
    name = read_name(name or f"{source.name[: MAX_NAME_LENGTH - 7]} (fork)")
    workspace = copy(source, owner=actor, project=target, name=name)
    record("workspace.forked", actor=actor, workspace=workspace, name=name, source=source.id)
    if start:
        sessions.start(workspace, actor=actor)
    return workspace


def copy(source: Workspace, *, owner: User, project: Project, name: str, for_job: bool = False) -> Workspace:
    """Make a workspace with another's files, and of the home folders only its new owner's.

    A host copies the files at once, and no session of the copy starts until it has.
    """
    current = Workspace.objects.kept().filter(pk=source.pk).first()
    if current is None:
        raise NotFound("workspace")
    if current.moves.filter(ended_at=None).exists() or current.chores.filter(kind=Chore.Kind.COPY).exists():
        raise Conflict(
            "workspace_moving", "The workspace's files are being moved or copied.", "Try again shortly."
        )
    if current.sessions.filter(
        state=State.STARTING
    ).exists():  # a copy would have half a clone, or half a package
        if current.copied or current.sessions.filter(ready_at__isnull=False).exists():
            raise Conflict(
                "workspace_starting", "The workspace is being set up.", "Try again once it is running."
            )
        current.storage_pool, current.filled, current.disk_bytes = "", False, 0  # so far it is only a recipe
    allowances.check_room_for(current.disk_bytes, owner, project)
    inherited = {field: getattr(current, field) for field in _INHERITED}
    workspace = Workspace.objects.create(
        owner=owner,
        project=project,
        name=name,
        for_job=for_job,
        copied=bool(current.storage_pool),
        **inherited,
    )
    if current.storage_pool:
        storage_tasks.require_a_host(current.storage_pool)
        storage_tasks.add(Chore.Kind.COPY, workspace, source=current, folders=WORKING_FOLDERS)
    return workspace
