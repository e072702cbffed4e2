"""Creating, changing and deleting workspaces."""

from datetime import timedelta
from typing import TypedDict
from uuid import UUID

from django.utils import timezone

from workspaces import limits
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.lifecycle import sessions
from workspaces.lifecycle.changes import exclusive, record
from workspaces.lifecycle.choices import choose_image, choose_machine_type, choose_time_limit
from workspaces.lifecycle.projects import personal_project
from workspaces.models import Chore, Project, Session, Workspace
from workspaces.models.people import User
from workspaces.policy import policy
from workspaces.recipes.packages import read_packages, read_requirements_path
from workspaces.recipes.repository import Reach, read_repository
from workspaces.recipes.templates import read_template
from workspaces.recipes.text import read_name


class Recipe(TypedDict, total=False):
    """As a person gave it, unchecked. What is left out keeps its value, or takes the default."""

    name: str
    repository: str
    ref: str
    image: str
    machine_type: str
    requirements_file: str
    pip_packages: list[str]
    interface: str
    time_limit_seconds: int


@exclusive()
def create(
    recipe: Recipe, *, actor: User, reach: Reach, project: str = "", template: str = "", start: bool = True
) -> Workspace:
    """All or nothing: if the start is refused, no workspace is left behind."""
    workspace = Workspace(owner=actor, project=_choose_project(actor, project))
    defaults = Recipe(name="", image=policy.default_image, machine_type=policy.default_machine_type)
    if template:
        if recipe.get("repository", "").strip():
            raise Invalid(
                "invalid_template",
                "A template has its own files.",
                "Give a template or a repository.",
                field="template",
            )
        chosen = read_template(template)
        workspace.template = chosen.slug
        defaults |= Recipe(image=chosen.image, machine_type=chosen.machine_type)
        recipe = recipe | Recipe(repository=chosen.repository, ref=chosen.ref)
    _apply(workspace, defaults | recipe, reach)
    limits.check_new_workspace(actor, workspace.project)
    workspace.save()
    record("workspace.created", actor=actor, workspace=workspace, name=workspace.name)
    if start:
        sessions.start(workspace, actor=actor)
    return workspace


@exclusive()
def change(workspace: Workspace, recipe: Recipe, *, actor: User, reach: Reach) -> None:
    """A new name shows at once; the rest applies from the next start."""
    workspace = _current(workspace)
    source = workspace.repository, workspace.ref
    _apply(workspace, recipe, reach)
    if source != (workspace.repository, workspace.ref):
        _check_source_can_change(workspace)
        workspace.template = ""
    workspace.save()
    record("workspace.changed", actor=actor, workspace=workspace, fields=sorted(recipe))


@exclusive()
def delete(workspace: Workspace, *, actor: User) -> None:
    """Accepted in every state. The files stay where they are until the trash period is over."""
    workspace = _current(workspace)
    workspace.deleted_at = timezone.now()
    workspace.save(update_fields=["deleted_at"])
    if workspace.storage_pool:
        Chore.objects.create(
            kind=Chore.Kind.PURGE,
            workspace=workspace,
            storage_pool=workspace.storage_pool,
            not_before=workspace.deleted_at + timedelta(days=policy.trash_days),
        )
    record("workspace.deleted", actor=actor, workspace=workspace, name=workspace.name)
    sessions.stop(workspace, actor=actor)


def _current(workspace: Workspace) -> Workspace:
    if current := Workspace.objects.kept().filter(pk=workspace.pk).first():
        return current
    raise NotFound("workspace")


def _apply(workspace: Workspace, recipe: Recipe, reach: Reach) -> None:
    if "name" in recipe:
        workspace.name = read_name(recipe["name"])
    address, ref = recipe.get("repository", workspace.repository), recipe.get("ref", workspace.ref)
    if (address, ref) != (workspace.repository, workspace.ref):
        repository = read_repository(address, ref, reach)
        workspace.repository, workspace.ref = repository.address, repository.ref
    if "image" in recipe and (workspace._state.adding or recipe["image"] != workspace.image_id):
        workspace.image = choose_image(recipe["image"])
    if "machine_type" in recipe and (
        workspace._state.adding or recipe["machine_type"] != workspace.machine_type_id
    ):
        workspace.machine_type = choose_machine_type(recipe["machine_type"], workspace.storage_pool)
    if "requirements_file" in recipe:
        workspace.requirements_file = read_requirements_path(recipe["requirements_file"])
    if "pip_packages" in recipe:
        workspace.pip_packages = read_packages(recipe["pip_packages"])
    if "interface" in recipe:
        workspace.interface = _read_interface(recipe["interface"])
    longest = workspace.machine_type.time_limit_seconds
    seconds = recipe.get("time_limit_seconds", min(workspace.time_limit_seconds or longest, longest))
    workspace.time_limit_seconds = choose_time_limit(seconds, workspace.machine_type)


def _read_interface(text: str) -> str:
    if text not in Workspace.Interface.values:
        raise Invalid(
            "invalid_interface", "There is no such interface.", "Choose lab or notebook.", field="interface"
        )
    return text


def _check_source_can_change(workspace: Workspace) -> None:
    if workspace.filled:
        raise Conflict(
            "already_cloned",
            "The workspace already has its files, and Podbay never overwrites them.",
            "Use git in its terminal, or create another workspace.",
            field="repository",
        )
    if Session.objects.live().filter(workspace=workspace).exists():
        raise Conflict(
            "already_started",
            "The workspace is about to clone its repository.",
            "Stop it first.",
            field="repository",
        )


def _choose_project(user: User, id_or_name: str) -> Project:
    personal = personal_project(user)
    if not id_or_name:
        return personal
    projects = list(Project.objects.visible_to(user))
    for project in projects:
        if id_or_name == project.name or _as_uuid(id_or_name) == project.id:
            return project
    names = ", ".join(project.name for project in projects)
    raise Invalid("unknown_project", "You have no such project.", f"Choose one of: {names}.", field="project")


def _as_uuid(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None
