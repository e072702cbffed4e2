"""Projects and their members."""

from django.contrib.auth import get_user_model

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Invalid, OverQuota
from workspaces.jobs import actions as jobs
from workspaces.models import Membership, Project, Role, Session, Volume
from workspaces.protocol import EndReason
from workspaces.quotas import allowances
from workspaces.recipes.text import read_name
from workspaces.sessions import actions as sessions

MAX_OWNED = 100


def create(name: str, *, actor: User) -> Project:
    """Create a project that the actor owns."""
    with locked(users=[actor.pk]):
        _require_room_to_own(actor)
        project = Project.objects.create(name=_free_name(name, actor))
        Membership.objects.create(project=project, user=actor, role=Role.OWNER)
        record("project.created", actor=actor, project=project.name)
    return project


def rename(project: Project, name: str, *, actor: User) -> None:
    """Rename a shared project. Only an owner may."""
    with locked(users=[actor.pk], projects=[project.id]):
        permissions.require(actor, project.id, Role.OWNER)
        _require_shared(project, "A personal project has its owner's name.")
        if read_name(name) != project.name:
            old, project.name = project.name, _free_name(name, actor)
            project.save(update_fields=["name"])
            record("project.renamed", actor=actor, project=project.name, was=old)


def set_member(project: Project, username: str, role: Role, *, actor: User) -> Membership:
    """Add somebody, or change their role."""
    user = get_user_model().objects.filter(username__iexact=username.strip(), is_active=True).first()
    with locked(users=[user.pk] if user else [], projects=[project.id]):
        permissions.require(actor, project.id, Role.OWNER)
        _require_shared(project, "A personal project has no other members.")
        if user is None:
            remedy = "Ask them what their account is called."
            raise Invalid("unknown_user", "Nobody has that username.", remedy, field="username")
        if role is Role.OWNER and not permissions.may(user, project.id, role):
            _require_room_to_own(user)
            allowances.check_can_take_on(
                user, disk_bytes=project.disk_bytes, remedy="Delete files in /storage"
            )
        member, _ = Membership.objects.update_or_create({"role": role}, project=project, user=user)
        _require_an_owner(project)
        if role is Role.VIEWER:
            _hand_over(project, user, actor)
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
        _hand_over(project, user, actor)
        record("project.member_removed", actor=actor, project=project.name, user=user.get_username())


def _hand_over(project: Project, user: User, actor: User) -> None:
    """Stop what a person runs in a project, and give their volumes to one of its owners.

    They can no longer stop or delete anything there, so nothing there may count against their quota.
    """
    owners = project.memberships.filter(role=Role.OWNER)
    new_owner = (owners.filter(user=actor).first() or owners[0]).user
    if new_owner != actor:
        left = project.volumes.stored().filter(owner=user)
        allowances.check_can_take_on(
            new_owner,
            workspaces=left.kept().filter(kind=Volume.Kind.WORKSPACE).count(),
            disk_bytes=left.total_bytes(),
            remedy="Delete your workspaces and jobs in this project, and empty the trash",
        )
    message = f"{user.get_username()} started it, and can no longer use this project."
    for job in project.jobs.filter(owner=user):
        jobs.give_up(job, message, actor=actor)
    theirs = Session.objects.filter(volume__project=project, user=user)
    sessions.stop_all(theirs, EndReason.USER, message, actor=actor)
    project.volumes.filter(owner=user).update(owner=new_owner)
    project.secrets.filter(only_for=user).delete()


def _free_name(text: str, actor: User) -> str:
    name = read_name(text)
    if Project.objects.visible_to(actor).filter(name=name).exists():
        raise Conflict("name_taken", "You have a project of that name.", "Choose another name.", field="name")
    return name


def _require_room_to_own(user: User) -> None:
    if Project.objects.open_to(user, Role.OWNER).count() >= MAX_OWNED:
        detail = f"{user.get_username()} owns {MAX_OWNED} projects, which is the limit."
        raise OverQuota("too_many_projects", detail, "Use one of those.")


def _require_shared(project: Project, detail: str) -> None:
    if project.personal_for_id:
        raise Conflict("personal_project", detail, "Create another project, and fork workspaces into it.")


def _require_an_owner(project: Project) -> None:
    if not project.memberships.filter(role=Role.OWNER).exists():
        raise Conflict("last_owner", "A project needs an owner.", "Make somebody else an owner first.")
