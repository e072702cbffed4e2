"""A project's members and their roles."""

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet

from workspaces.access import consents, permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.deployments import actions as deployments
from workspaces.errors import Conflict, Invalid
from workspaces.jobs import actions as jobs
from workspaces.models import Membership, Project, Role, Session, Volume
from workspaces.projects.actions import require_room_to_own, require_shared
from workspaces.protocol import EndReason
from workspaces.quotas import allowances
from workspaces.sessions import actions as sessions

MAX_MEMBERS = 2000
NO_OTHER_MEMBERS = "A personal project has no other members."


def listed_for(project: Project, user: User) -> QuerySet[Membership]:
    """Select the members whom a person sees. A participant sees no other participant."""
    members = project.memberships.select_related("user")
    if permissions.role_in(user, project.id) == Role.PARTICIPANT:
        return members.filter(~Q(role=Role.PARTICIPANT) | Q(user=user))
    return members


def find_user(username: str, field: str = "username") -> User:
    """Find an active account by its name, or refuse."""
    if user := get_user_model().objects.filter(username__iexact=username.strip(), is_active=True).first():
        return user
    remedy = "Ask them what their account is called."
    raise Invalid("unknown_user", "Nobody has that username.", remedy, field=field)


def set_member(project: Project, username: str, role: Role, *, actor: User) -> Membership:
    """Add somebody, or change their role."""
    permissions.require(actor, project.id, Role.OWNER)
    require_shared(project, NO_OTHER_MEMBERS)
    user = find_user(username)
    with locked(users=[user.pk], projects=[project.id]):
        permissions.require(actor, project.id, Role.OWNER)
        return give_role(project, user, role, actor=actor)


def give_role(project: Project, user: User, role: Role, *, actor: User) -> Membership:
    """Do as `set_member`, and check no permission. The caller holds the locks of the user and the project."""
    before = permissions.role_in(user, project.id)
    if before is None and project.memberships.count() >= MAX_MEMBERS:
        raise Conflict("too_many_members", f"The project has {MAX_MEMBERS:,} members.", "Remove some first.")
    if role is Role.OWNER and before is not role:
        require_room_to_own(user)
        allowances.check_can_take_on(user, disk_bytes=project.disk_bytes, remedy="Delete files in /storage")
    member, _ = Membership.objects.update_or_create({"role": role}, project=project, user=user)
    _require_an_owner(project)
    if role is Role.VIEWER:
        _withdraw(project, user, actor)
    elif before and (before is Role.PARTICIPANT) != (role is Role.PARTICIPANT):
        _reclassify_work(project, user, role is Role.PARTICIPANT, actor)
    record("project.member_set", actor=actor, project=project.name, user=user.get_username(), role=role)
    return member


def remove_member(member: Membership, *, actor: User) -> None:
    """Take somebody out of a project. Anybody may leave, and what they made stays."""
    project, user = member.project, member.user
    with locked(projects=[project.id]):
        if user != actor:
            permissions.require(actor, project.id, Role.OWNER)
        Membership.objects.filter(pk=member.pk).delete()
        _require_an_owner(project)
        _withdraw(project, user, actor)
        record("project.member_removed", actor=actor, project=project.name, user=user.get_username())


def hand_over(project: Project, user: User, heir: User, *, actor: User) -> None:
    """Stop what a person runs in a project, and give their volumes to another. The caller holds its lock."""
    _stop_work(project, user, f"{user.get_username()} started it, and can no longer use this project.", actor)
    theirs = project.volumes.filter(owner=user)
    consents.withhold(theirs.stored().values_list("pk", flat=True), heir)
    theirs.update(owner=heir)
    deployments.hand_over(project, user, heir)
    project.secrets.filter(only_for=user).delete()


def unmark_own_work(project: Project, user: User) -> None:
    """Give a member's full rights to their volumes, but for those that may hold another person's code.

    A volume that was handed to them, or forked from somebody else's, has a row of consent.
    """
    project.volumes.filter(owner=user).exclude(consents__user=user).update(of_participant=False)


def _withdraw(project: Project, user: User, actor: User) -> None:
    """Hand a person's work to an owner: they cannot delete it now, so it must not count in their quota."""
    owners = project.memberships.filter(role=Role.OWNER)
    heir = (owners.filter(user=actor).first() or owners[0]).user
    if heir != actor:
        left = project.volumes.stored().filter(owner=user)
        allowances.check_can_take_on(
            heir,
            workspaces=left.kept().filter(kind=Volume.Kind.WORKSPACE).count(),
            disk_bytes=left.total_bytes(),
            remedy="Delete your workspaces and jobs in this project, and empty the trash",
        )
    hand_over(project, user, heir, actor=actor)


def _reclassify_work(project: Project, user: User, is_participant: bool, actor: User) -> None:
    """Mark a person's volumes for their new role, and stop what has more than a participant may."""
    theirs = project.volumes.filter(owner=user)
    if not is_participant:
        unmark_own_work(project, user)
        return
    theirs.update(of_participant=True)
    message = f"{user.get_username()} is now a participant; start it again."
    _stop_work(project, user, message, actor)
    sessions.stop_all(Session.objects.filter(volume__in=theirs), EndReason.USER, message, actor=actor)


def _stop_work(project: Project, user: User, message: str, actor: User) -> None:
    for job in project.jobs.filter(owner=user):
        jobs.give_up(job, message, actor=actor)
    theirs = Session.objects.filter(volume__project=project, user=user)
    sessions.stop_all(theirs, EndReason.USER, message, actor=actor)


def _require_an_owner(project: Project) -> None:
    if not project.memberships.filter(role=Role.OWNER).exists():
        raise Conflict("last_owner", "A project needs an owner.", "Make somebody else an owner first.")
