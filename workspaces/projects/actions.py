"""Creating and renaming projects."""

from uuid import UUID, uuid4

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, OverQuota
from workspaces.models import Membership, Project, Role
from workspaces.recipes.text import read_name

MAX_OWNED = 100


def create(name: str, *, actor: User, id: UUID | None = None) -> Project:
    """Create a project that the actor owns."""
    with locked(users=[actor.pk]):
        require_room_to_own(actor)
        project = Project.objects.create(id=id or uuid4(), name=_free_name(name, actor))
        Membership.objects.create(project=project, user=actor, role=Role.OWNER)
        record("project.created", actor=actor, project=project.name)
    return project


def rename(project: Project, name: str, *, actor: User) -> None:
    """Rename a shared project. Only an owner may."""
    with locked(users=[actor.pk], projects=[project.id]):
        permissions.require(actor, project.id, Role.OWNER)
        require_shared(project, "A personal project has its owner's name.")
        if read_name(name) != project.name:
            old, project.name = project.name, _free_name(name, actor)
            project.save(update_fields=["name"])
            record("project.renamed", actor=actor, project=project.name, was=old)


def require_room_to_own(user: User) -> None:
    """Refuse somebody one project too many."""
    if Project.objects.owned_by(user).count() >= MAX_OWNED:
        detail = f"{user.get_username()} owns {MAX_OWNED} projects, which is the limit."
        raise OverQuota("too_many_projects", detail, "Use one of those, or delete one and empty the trash.")


def require_shared(project: Project, detail: str) -> None:
    """Refuse what cannot be done to a personal project."""
    if project.personal_for_id:
        raise Conflict("personal_project", detail, "Create another project, and fork workspaces into it.")


def _free_name(text: str, actor: User) -> str:
    name = read_name(text)
    if Project.objects.visible_to(actor).filter(name=name).exists():
        raise Conflict("name_taken", "You have a project of that name.", "Choose another name.", field="name")
    return name
