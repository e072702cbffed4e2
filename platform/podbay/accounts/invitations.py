"""Links that let people into a project."""

from datetime import timedelta

from django.core import signing
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from podbay.accounts.models import Invitation, User
from podbay.settings.config import config
from workspaces.access import permissions
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Forbidden, Invalid, Refusal
from workspaces.models import Membership, Project, Role
from workspaces.projects import members
from workspaces.projects.actions import require_shared

USUAL_DAYS = 14
MOST_DAYS = 366
MAX_OPEN = 2000  # of one project

_SALT = "podbay.invitation"
_REMEMBERED = "invitation"


class Spent(Refusal):
    status = 410

    def __init__(self) -> None:
        detail = "That invitation was used, withdrawn or is too old."
        super().__init__("invitation_spent", detail, "Sign in, or ask for a new one.")


def url_of(invitation: Invitation) -> str:
    """Give its address. That is signed and not stored, so the database alone lets nobody in."""
    return config().console_url + reverse(
        "join", args=[signing.Signer(salt=_SALT, sep=".").sign(invitation.id.hex)]
    )


def open_ones(project: Project) -> QuerySet[Invitation]:
    """Select a project's invitations that are neither spent nor too old."""
    return project.invitations.filter(accepted_at=None, expires_at__gt=timezone.now()).select_related(
        "account"
    )


def require_may_invite(project: Project, actor: User, count: int = 1) -> None:
    """Refuse all but a shared project's owner, and more invitations than a project may have."""
    permissions.require(actor, project.id, Role.OWNER)
    require_shared(project, members.NO_OTHER_MEMBERS)
    if open_ones(project).count() + count > MAX_OPEN:
        detail = f"A project may have {MAX_OPEN:,} open invitations."
        raise Conflict("too_many_invitations", detail, "Withdraw some first.")


def issue_link(
    project: Project, *, actor: User, role: Role = Role.PARTICIPANT, days: int = USUAL_DAYS
) -> Invitation:
    """Make one link for everybody. An administrator's also makes accounts, whatever the sign-up rule."""
    if not 1 <= days <= MOST_DAYS:
        raise Invalid(
            "invalid_days", "A link cannot last that long.", f"Use 1 to {MOST_DAYS} days.", field="days"
        )
    with locked(projects=[project.id]):
        require_may_invite(project, actor)
        record("invitation.issued", actor=actor, project=project.name, role=role)
        return Invitation.objects.create(
            project=project,
            role=role,
            issued_by=actor,
            by_administrator=actor.is_admin,
            expires_at=timezone.now() + timedelta(days=days),
        )


def withdraw(invitation: Invitation, *, actor: User) -> None:
    """End an invitation. Those who have joined stay."""
    with locked(projects=[invitation.project_id]):
        permissions.require(actor, invitation.project_id, Role.OWNER)
        Invitation.objects.filter(pk=invitation.pk).delete()
        record("invitation.withdrawn", actor=actor, project=invitation.project.name, email=invitation.email)


def find(key: str) -> Invitation | None:
    """Find the invitation that an address names, in whatever state it is."""
    try:
        id = signing.Signer(salt=_SALT, sep=".").unsign(key)
    except signing.BadSignature:
        return None
    return Invitation.objects.select_related("project", "issued_by", "account").filter(pk=id).first()


def is_open(invitation: Invitation) -> bool:
    """Say whether it can be accepted. It lasts no longer than its issuer's right to invite."""
    issuer = invitation.issued_by
    is_current = open_ones(invitation.project).filter(pk=invitation.pk).exists()
    return is_current and issuer.is_active and permissions.may(issuer, invitation.project_id, Role.OWNER)


def makes_accounts(invitation: Invitation) -> bool:
    """Say whether its holders may sign up, whatever the rule."""
    return invitation.by_administrator and invitation.issued_by.is_admin and not invitation.email


def account_to_sign_in(invitation: Invitation) -> User | None:
    """Give the account that it signs in to: one that an administrator made, and nobody has used yet."""
    account = invitation.account
    if not account or not invitation.issued_by.is_admin or not account.is_active or account.is_superuser:
        return None
    return None if account.last_login or account.has_usable_password() else account


def accept(invitation: Invitation, user: User) -> None:
    """Make somebody a member. A member's role is raised, and never lowered."""
    project, role = invitation.project, Role(invitation.role)
    with locked(users=[user.pk], projects=[project.id]):
        if not is_open(invitation):
            raise Spent
        if invitation.account and invitation.account != user:
            detail = f"This invitation is for the account {invitation.account}."
            raise Forbidden("not_your_invitation", detail, "Sign out, and open it again.")
        if not permissions.may(user, project.id, role):
            if role is Role.VIEWER and project.volumes.stored().filter(owner=user).exists():
                detail = (
                    "This invitation is for a viewer, who would lose the work that you have in the project."
                )
                raise Conflict(
                    "would_lose_work", detail, "Stay a participant, or ask an owner to change your role."
                )
            members.give_role(project, user, role, actor=invitation.issued_by)
        if invitation.email:
            Invitation.objects.filter(pk=invitation.pk).update(accepted_at=timezone.now(), account=user)
        record("invitation.accepted", actor=user, project=project.name, email=invitation.email)


def end_with_membership(instance: Membership, **_: object) -> None:
    """Delete the invitations of somebody who leaves a project, so that no old link lets them back in."""
    Invitation.objects.filter(project=instance.project_id, account=instance.user_id).delete()


def follow_role(instance: Membership, created: bool, **_: object) -> None:
    """Give a member's open invitations their new role, so that no old link undoes the change."""
    if not created:
        theirs = Invitation.objects.filter(project=instance.project_id, account=instance.user_id)
        theirs.filter(accepted_at=None).update(role=instance.role)


def remember(request: HttpRequest, key: str) -> None:
    """Keep an invitation for a browser that may go on to sign up."""
    request.session[_REMEMBERED] = key


def remembered(request: HttpRequest) -> Invitation | None:
    """Give the open invitation with which this browser came, unless that is for an account that exists."""
    invitation = find(request.session.get(_REMEMBERED, ""))
    return invitation if invitation and not invitation.account and is_open(invitation) else None
