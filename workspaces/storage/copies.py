"""A volume made from another: a fork, a job's copy of a workspace, or a version of a deployment."""

from workspaces.access import consents, permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, NotFound
from workspaces.models import Role, State, StorageTask, Volume, Workspace
from workspaces.protocol import WORKING_FOLDERS, Folder
from workspaces.quotas import allowances
from workspaces.recipes.text import MAX_NAME_LENGTH, read_name
from workspaces.sessions import actions as sessions
from workspaces.storage import storage_tasks

_FORK = " (fork)"
_SOURCE = ("repository", "ref", "link", "open_path", "template", "commit")
_ENVIRONMENT = ("image_id", "image_version", "newer_image", "environment_epoch")
_PACKAGES = ("requirements_file", "pip_packages", "environment_files")
_FILES = ("storage_pool", "filled", "disk_bytes")
_OF_A_WORKSPACE = ("machine_type_id", "time_limit_seconds", "interface", "image_alias")


def fork(
    source: Workspace, *, actor: User, name: str = "", project: str = "", start: bool = True
) -> Workspace:
    """Copy a workspace. Its owner's fork stays in its project; anybody else's goes to their own."""
    if source.owner_id != actor.pk:
        permissions.require(actor, source.project_id, Role.VIEWER)
    stays = not project and source.owner_id == actor.pk
    target = permissions.choose_project(actor, str(source.project_id) if stays else project)
    with locked(users=[actor.pk], projects=[source.project_id, target.id]):
        role = permissions.require_working_role(actor, target.id)
        allowances.check_new_workspace(actor, target)
        workspace = Workspace(owner=actor, project=target, name=read_name(name or name_for_fork(source)))
        workspace.of_participant = role == Role.PARTICIPANT
        copy(source, workspace)
        if not consents.is_given(source, actor.pk):
            consents.withhold([workspace.id], actor)
        record("workspace.forked", actor=actor, volume=workspace, name=workspace.name, source=source.id)
        if start:
            sessions.start(workspace, actor=actor)
    return workspace


def name_for_fork(source: Workspace) -> str:
    return source.name[: MAX_NAME_LENGTH - len(_FORK)] + _FORK


def copy(
    source: Volume, new: Volume, *, folders: list[Folder] = WORKING_FOLDERS, outputs_of: Volume | None = None
) -> None:
    """Save a volume that has no files as a copy of another, with only its own owner's home folder.

    A host copies the files at once, and no session of the copy starts until it has. The /outputs of a job's
    worker may be added, as the folder `outputs`. The caller holds the locks of the new owner and of both
    projects.
    """
    current = type(source).objects.kept().filter(pk=source.pk).first()
    if current is None:
        raise NotFound("workspace")
    if current.is_being_moved() or current.awaits_its_copy():
        raise Conflict(
            "workspace_moving", "The workspace's files are being moved or copied.", "Try again shortly."
        )
    inherited = [*_SOURCE, *_ENVIRONMENT, *_PACKAGES]
    if isinstance(new, Workspace):
        inherited += _OF_A_WORKSPACE
    if not _is_only_a_recipe(current):
        inherited += _FILES
    for field in inherited:
        setattr(new, field, getattr(current, field))
    new.of_participant |= current.of_participant and not _is_taken_along(current, new)
    new.copied = bool(new.storage_pool)
    if outputs_of and outputs_of != current:
        new.disk_bytes += outputs_of.disk_bytes
    allowances.check_room_for(new.disk_bytes, new.owner, new.project)
    if new.copied:
        storage_tasks.require_a_host(new.storage_pool)
    new.save()
    if new.copied:
        storage_tasks.add(StorageTask.Kind.COPY, new, source=current, folders=folders, outputs_of=outputs_of)


def _is_taken_along(source: Volume, new: Volume) -> bool:
    """Say whether a participant copies their own work to another project."""
    is_participant = permissions.role_in(new.owner, source.project_id) == Role.PARTICIPANT
    return is_participant and new.owner_id == source.owner_id and new.project_id != source.project_id


def _is_only_a_recipe(workspace: Volume) -> bool:
    """Say whether it is being set up for the first time. Refuse during a later set-up.

    A copy made during a set-up would have half a clone, or half a package.
    """
    if not workspace.sessions.filter(state=State.STARTING).exists():
        return False
    if workspace.copied or workspace.sessions.filter(ready_at__isnull=False).exists():
        raise Conflict(
            "workspace_starting", "The workspace is being set up.", "Try again once it is running."
        )
    return True
