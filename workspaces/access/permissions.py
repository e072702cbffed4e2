"""What a member of a project may do in it."""

from uuid import UUID

from django.db import transaction

from workspaces.access import scopes
from workspaces.access.users import User
from workspaces.errors import Forbidden, Invalid, NotFound
from workspaces.models import Deployment, Job, Membership, Project, Role, Session, Volume
from workspaces.projects.models import WORKING_ROLES, ProjectQuerySet

Work = Volume | Job | Deployment


def role_in(user: User, project_id: UUID) -> Role | None:
    """Find the person's role in a project, if they have one."""
    memberships = Membership.objects.filter(user=user, project=project_id, project__deleted_at=None)
    role = memberships.values_list("role", flat=True).first()
    return Role(role) if role and scopes.only_project(user) in (None, project_id) else None


def roles_of(user: User) -> dict[UUID, str]:
    """Give the person's role in each of their projects."""
    return dict(Membership.objects.filter(user=user).values_list("project", "role"))


def may(user: User, project_id: UUID, role: Role) -> bool:
    """Say whether the person has this role in the project, or a higher one."""
    return role_in(user, project_id) in role.and_above


def may_use(role: str | None, user: User, work: Work) -> bool:
    """Say whether somebody with this role may start, stop and change it."""
    return role in Role.EDITOR.and_above or (role == Role.PARTICIPANT and work.owner_id == user.pk)


def may_delete(role: str | None, user: User, work: Work) -> bool:
    return role == Role.OWNER or (role in WORKING_ROLES and work.owner_id == user.pk)


def may_enter(role: str | None, user: User, session: Session) -> bool:
    """Say whether somebody with this role started the session, or is an editor with whom it is shared."""
    if session.user_id == user.pk:
        return role in WORKING_ROLES
    return session.shared and role in Role.EDITOR.and_above


def require(user: User, project_id: UUID, role: Role = Role.EDITOR) -> None:
    """Refuse somebody who lacks this role in the project."""
    if not may(user, project_id, role):
        raise _role_too_low(role)


def require_working_role(user: User, project_id: UUID) -> Role:
    """Refuse somebody who may make no workspace or job in the project, and give the others' role."""
    if (role := role_in(user, project_id)) is None or role not in WORKING_ROLES:
        raise _role_too_low(Role.EDITOR)
    return role


def require_use(user: User, work: Work) -> None:
    """Refuse all but the project's editors and owners, and the participant who made it."""
    if not may_use(role_in(user, work.project_id), user, work):
        raise _role_too_low(Role.EDITOR)


def require_own(user: User, work: Work) -> None:
    """Refuse all but whoever made it, and the project's owners."""
    if not may_delete(role_in(user, work.project_id), user, work):
        raise _role_too_low(Role.EDITOR if work.owner_id == user.pk else Role.OWNER)


def require_entry(user: User, session: Session) -> None:
    """Refuse all but the session's starter, and the editors with whom they have shared it."""
    require_entry_as(role_in(user, session.volume.project_id), user, session)


def require_entry_as(role: Role | None, user: User, session: Session) -> None:
    """Do as `require_entry`, for somebody whose role in the project has been read already."""
    if may_enter(role, user, session):
        return
    if role == Role.PARTICIPANT and session.volume.owner_id != user.pk:
        raise NotFound("session")
    if role not in WORKING_ROLES:
        raise _role_too_low(Role.EDITOR)
    starter = session.user.get_username()
    remedy = "Stop it, and start it yourself."
    if role != Role.PARTICIPANT:
        remedy = f"Ask {starter} to share it, fork the workspace, or start it yourself once it has stopped."
    detail = f"{starter} started this session, so it has their home folder and sign-ins."
    raise Forbidden("session_not_shared", detail, remedy)


def _role_too_low(needed: Role) -> Forbidden:
    if needed is Role.OWNER:
        return Forbidden("role_too_low", "Only an owner of the project may do this.", "Ask an owner.")
    return Forbidden(
        "role_too_low",
        "Only an editor or an owner of the project may do this.",
        "Ask an owner, or fork the workspace.",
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


def default_project(user: User) -> Project:
    """Find where things go when no project is named: the token's one project, or else the personal one."""
    only = scopes.only_project(user)
    return one_project(Project.objects.visible_to(user), str(only)) if only else personal_project(user)


def choose_project(user: User, id_or_name: str) -> Project:
    """Find a project in which the person may start things. Blank names their default one."""
    project = default_project(user)
    if id_or_name not in ("", project.name):
        project = one_project(Project.objects.visible_to(user), id_or_name)
    if not project.personal_for_id:
        require_working_role(user, project.id)
    return project


def one_project(among: ProjectQuerySet, id_or_name: str) -> Project:
    """Find the one of these projects that has this id or name, or refuse with the choices."""
    named = list(among.called(id_or_name))
    if len(named) != 1:
        choices = ", ".join(str(each.id) for each in named) or ", ".join(each.name for each in among[:100])
        detail = "Several of your projects have that name." if named else "You have no such project."
        raise Invalid("unknown_project", detail, f"Choose one of: {choices}.", field="project")
    return named[0]
