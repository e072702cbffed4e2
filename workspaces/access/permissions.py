"""What a member of a project may do in it."""

from uuid import UUID

from workspaces.access.users import User
from workspaces.changes.locks import exclusive
from workspaces.errors import Forbidden, Invalid
from workspaces.models import Job, Membership, Project, Role, Session, Workspace


def may(user: User, project_id: UUID, role: Role) -> bool:
    return Membership.objects.filter(project=project_id, user=user, role__in=role.and_above).exists()


def require(user: User, project_id: UUID, role: Role = Role.EDITOR) -> None:
    if not may(user, project_id, role):
        who = "an owner" if role is Role.OWNER else "an editor or an owner"
        instead = "" if role is Role.OWNER else ", or fork the workspace"
        raise Forbidden("role_too_low", f"Only {who} of the project may do this.", f"Ask an owner{instead}.")


def require_own(user: User, thing: Workspace | Job) -> None:
    """An editor may remove what they made, and an owner of the project anything."""
    require(user, thing.project_id, Role.EDITOR if thing.owner_id == user.pk else Role.OWNER)


def require_entry(user: User, session: Session) -> None:
    """Refuse all but the session's starter, and those with whom they have shared it."""
    require(user, session.workspace.project_id)
    if not session.lets_in(user):
        starter = session.user.get_username()
        raise Forbidden(
            "session_not_shared",
            f"{starter} started this session, so it has their home folder and sign-ins.",
            f"Ask {starter} to share it, fork the workspace, or start it yourself once it has stopped.",
        )


@exclusive()
def personal_project(user: User) -> Project:
    project, made = Project.objects.get_or_create(personal_for=user, defaults={"name": user.get_username()})
    if made:
        Membership.objects.create(project=project, user=user)
    return project


def choose_project(user: User, id_or_name: str) -> Project:
    """One in which the user may start things. Blank is their personal one."""
    personal = personal_project(user)
    if id_or_name in ("", personal.name):
        return personal
    projects = list(Project.objects.visible_to(user))
    named = [each for each in projects if id_or_name == each.name or _as_uuid(id_or_name) == each.id]
    if len(named) != 1:
        choices = ", ".join(str(each.id) for each in named) or ", ".join(each.name for each in projects)
        detail = "Several of your projects have that name." if named else "You have no such project."
        raise Invalid("unknown_project", detail, f"Choose one of: {choices}.", field="project")
    require(user, named[0].id)
    return named[0]


def _as_uuid(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None
