"""What becomes of the projects and the work of somebody who leaves for good. Only administrators do this."""

from uuid import UUID

from workspaces.access import consents
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, NotFound
from workspaces.models import Membership, Project, Role, StorageTask, Volume
from workspaces.projects import members, trash
from workspaces.projects.actions import require_shared
from workspaces.storage import storage_tasks


def projects_of(user: User) -> set[UUID]:
    """List the projects that the person is in, or has ever run a session in."""
    return {*user.memberships.values_list("project", flat=True), *user.sessions.project_ids()}


def pass_on(user: User, heir: User | None, *, actor: User) -> None:
    """Take a person out of every project. The caller holds the locks of both people, and of `projects_of`.

    Their work goes to a project's other owner, or else to the heir. With neither, the project is deleted.
    """
    projects = list(Project.objects.filter(memberships__user=user))
    owned = list(Project.objects.filter(memberships__user=user, memberships__role=Role.OWNER))
    if heir is None:
        _refuse_orphaning([each for each in owned if not each.deleted_at], user)
    Membership.objects.filter(user=user).delete()
    for project in projects:
        if project.personal_for_id:
            Project.objects.filter(pk=project.pk).update(
                personal_for=None, name=f"{project.name[:80]}'s work"
            )
        successor = _an_owner(project, user__is_active=True)
        if project not in owned:  # so it stays its owner's, even while they are suspended
            successor = successor or _an_owner(project)
        elif not successor and heir:
            successor = _make_owner(project, heir, actor)
        if successor:
            members.hand_over(project, user, successor, actor=actor)
        elif not project.deleted_at:
            trash.discard(project, actor=actor)
    visited = Volume.objects.stored().exclude(storage_pool="").filter(pk__in=user.sessions.values("volume"))
    for volume in visited:
        storage_tasks.add(StorageTask.Kind.REMOVE_HOME, volume, home_of=user.pk)


def appoint_owner(project: Project, username: str, *, actor: User) -> None:
    """Give an owner to a project that has none who can sign in, also in the trash."""
    user = members.find_user(username)
    with locked(users=[user.pk], projects=[project.id]):
        if not Project.objects.filter(pk=project.pk, purged_at=None).exists():
            raise NotFound("project")
        require_shared(project, members.NO_OTHER_MEMBERS)
        if owner := _an_owner(project, user__is_active=True):
            raise Conflict("has_an_owner", f"{owner} owns the project.", "Ask them to add another owner.")
        _make_owner(project, user, actor)
        left_behind = project.volumes.exclude(owner__in=project.memberships.values("user"))
        consents.withhold(left_behind.stored().values_list("pk", flat=True), user)
        left_behind.update(owner=user)
        project.deployments.exclude(owner__in=project.memberships.values("user")).update(
            owner=user, key_digest=None
        )


def _refuse_orphaning(projects: list[Project], user: User) -> None:
    for project in projects:
        others = project.memberships.exclude(user=user)
        if others.exists() and not others.filter(role=Role.OWNER, user__is_active=True).exists():
            raise Conflict(
                "last_owner",
                f"{project} has other members, and would have no owner.",
                "Name somebody to hand their work over to.",
                field="hand_over_to",
            )


def _an_owner(project: Project, **conditions: bool) -> User | None:
    membership = project.memberships.filter(role=Role.OWNER, **conditions).first()
    return membership.user if membership else None


def _make_owner(project: Project, user: User, actor: User) -> User:
    Membership.objects.update_or_create({"role": Role.OWNER}, project=project, user=user)
    members.unmark_own_work(project, user)
    record("project.member_set", actor=actor, project=project.name, user=user.get_username(), role=Role.OWNER)
    return user
