"""What a member of a project may do in it."""

from uuid import UUID

from django.db import transaction

from workspaces.access.users import User
from workspaces.errors import Forbidden, Invalid
from workspaces.models import Job, Membership, Project, Role, Session, Volume


def may(user: User, project_id: UUID, role: Role) -> bool:
    """Say whether the person has this role in the project, or a higher one."""
    return Membership.objects.filter(project=project_id, user=user, role__in=role.and_above).exists()


def require(user: User, project_id: UUID, role: Role = Role.EDITOR) -> None:
    """Refuse somebody who lacks this role in the project."""
    if not may(user, project_id, role):
        raise _role_too_low(role)


def require_own(user: User, thing: Volume | Job) -> None:
    """Refuse all but the editor who made it, and the project's owners."""
    require(user, thing.project_id, Role.EDITOR if thing.owner_id == user.pk else Role.OWNER)


def require_entry(user: User, session: Session) -> None:
    """Refuse all but the session's starter, and the editors with whom they have shared it."""
    require(user, session.volume.project_id)
    _require_shared(user, session)


def require_entry_as(role: Role, user: User, session: Session) -> None:
    """Do as `require_entry`, for somebody whose role in the project has been read already."""
    if role not in Role.EDITOR.and_above:
        raise _role_too_low(Role.EDITOR)
    _require_shared(user, session)


def _role_too_low(needed: Role) -> Forbidden:
    if needed is Role.OWNER:
        return Forbidden("role_too_low", "Only an owner of the project may do this.", "Ask an owner.")
    return Forbidden(
        "role_too_low",
        "Only an editor or an owner of the project may do this.",
        "Ask an owner, or fork the workspace.",
    )


def _require_shared(user: User, session: Session) -> None:
    if not session.lets_in(user):
        starter = session.user.get_username()
        raise Forbidden(
            "session_not_shared",
            f"{starter} started this session, so it has their home folder and sign-ins.",
            f"Ask {starter} to share it, fork the workspace, or start it yourself once it has stopped.",
        )


def personal_project(user: User) -> Project:
    """Find the person's own project, and make it if they have none yet."""
    if project := Project.objects.filter(personal_for=user).first():
        return project
    with transaction.atomic():
        project, made = Project.objects.get_or_create({"name": user.get_username()}, personal_for=user)
        if made:
            Membership.objects.create(project=project, user=user)
    return project


def choose_project(user: User, id_or_name: str) -> Project:
    """Find a project in which the person may start things. Blank names their personal one."""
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
