"""Creating and changing workspaces."""

from typing import TypedDict

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.catalog import gallery
from workspaces.catalog.choices import choose_image, choose_machine_type, choose_time_limit
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.models import Consent, Role, Workspace
from workspaces.policy import policy
from workspaces.projects import git_keys, secrets
from workspaces.quotas import allowances
from workspaces.recipes.packages import read_packages, read_requirements_path
from workspaces.recipes.repository import Reach, read_repository
from workspaces.recipes.text import read_name
from workspaces.sessions import actions as sessions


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


def create(
    recipe: Recipe, *, actor: User, reach: Reach, project: str = "", template: str = "", start: bool = True
) -> Workspace:
    """Create a workspace, and by default start it. If the start is refused, no workspace is left behind."""
    workspace = Workspace(owner=actor, project=permissions.choose_project(actor, project))
    defaults = Recipe(name="", image=policy.default_image, machine_type=policy.default_machine_type)
    if template:
        if recipe.get("repository", "").strip() or recipe.get("ref", "").strip():
            raise Invalid(
                "invalid_template",
                "A template has its own files.",
                "Give a template, or a repository and its ref.",
                field="template",
            )
        chosen = gallery.choose(template)
        workspace.template = chosen.slug
        defaults |= Recipe(image=chosen.image, machine_type=chosen.machine_type)
        recipe = recipe | Recipe(repository=chosen.repository, ref=chosen.ref)
    with locked(users=[actor.pk], projects=[workspace.project_id]):
        role = permissions.require_working_role(actor, workspace.project_id)
        workspace.of_participant = role == Role.PARTICIPANT
        _apply(workspace, defaults | recipe, reach, actor)
        allowances.check_new_workspace(actor, workspace.project)
        workspace.save(force_insert=True)
        record("workspace.created", actor=actor, volume=workspace, name=workspace.name)
        if start:
            sessions.start(workspace, actor=actor)
    return workspace


def change(workspace: Workspace, recipe: Recipe, *, actor: User, reach: Reach) -> None:
    """Change a workspace's recipe. A new name shows at once; the rest applies from the next start."""
    with locked(projects=[workspace.project_id]):
        workspace = _current(workspace, actor)
        source = workspace.repository, workspace.ref
        _apply(workspace, recipe, reach, actor)
        if source != (workspace.repository, workspace.ref):
            _check_source_can_change(workspace)
            workspace.template = ""
        workspace.save()
        record("workspace.changed", actor=actor, volume=workspace, fields=sorted(recipe))


def reset_environment(workspace: Workspace, *, actor: User) -> None:
    """Have the next start remove the installed packages, and install the recipe's afresh. Files stay."""
    with locked(projects=[workspace.project_id]):
        workspace = _current(workspace, actor)
        workspace.environment_epoch += 1
        workspace.save(update_fields=["environment_epoch"])
        record("workspace.environment_reset", actor=actor, volume=workspace)


def upgrade_image(workspace: Workspace, *, actor: User) -> None:
    """Have the next start take the image's newest version, which later ones then keep."""
    with locked(projects=[workspace.project_id]):
        workspace = _current(workspace, actor)
        workspace.image_version, workspace.newer_image = "", False
        workspace.save(update_fields=["image_version", "newer_image"])
        record("workspace.image_upgraded", actor=actor, volume=workspace)


def set_consent(workspace: Workspace, given: bool, *, actor: User) -> None:
    """Let the actor's own secrets into their sessions of a workspace, or keep them out."""
    with locked(projects=[workspace.project_id]):
        workspace = _current(workspace, actor)
        Consent.objects.update_or_create({"given": given}, volume=workspace, user=actor)
        record(
            "workspace.secrets_allowed" if given else "workspace.secrets_withheld",
            actor=actor,
            volume=workspace,
        )


def _current(workspace: Workspace, actor: User) -> Workspace:
    permissions.require_use(actor, workspace)
    if current := Workspace.objects.kept().filter(pk=workspace.pk).first():
        return current
    raise NotFound("workspace")


def _apply(workspace: Workspace, recipe: Recipe, reach: Reach, actor: User) -> None:
    """Check each part of a recipe, and set it on the unsaved workspace."""
    is_new = workspace._state.adding
    if "name" in recipe:
        workspace.name = read_name(recipe["name"])
    address, ref = recipe.get("repository", workspace.repository), recipe.get("ref", workspace.ref)
    if (address, ref) != (workspace.repository, workspace.ref):
        has_ssh_key = address == workspace.repository or git_keys.exists_for(actor, workspace.project)
        repository = read_repository(address, ref, reach, has_ssh_key=has_ssh_key)
        if not workspace.filled and (repository.link or repository.address != workspace.repository):
            workspace.link = repository.link
        workspace.repository, workspace.ref = repository.address, repository.ref
        if repository.credential:
            secrets.store_pasted(workspace.project, repository.address, repository.credential, actor=actor)
    if "image" in recipe and (is_new or recipe["image"] != workspace.recipe_image):
        image, workspace.image_alias = choose_image(recipe["image"])
        if image.name != workspace.image_id:
            workspace.image, workspace.image_version, workspace.newer_image = image, "", False
    if "machine_type" in recipe and (is_new or recipe["machine_type"] != workspace.machine_type_id):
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
    if workspace.sessions.live().exists():
        raise Conflict(
            "already_started",
            "The workspace is about to clone its repository.",
            "Stop it first.",
            field="repository",
        )
