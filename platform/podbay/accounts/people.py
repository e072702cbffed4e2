"""Changes to accounts."""

from contextlib import suppress

from django.db import transaction
from django.http import HttpRequest

from podbay.accounts import invitations
from podbay.accounts.models import User
from podbay.settings.config import UP_HOST, config
from workspaces.access.permissions import personal_project
from workspaces.changes.audit import record
from workspaces.changes.locks import installation_locked
from workspaces.errors import Refusal
from workspaces.models import Host, Project
from workspaces.recipes.repository import Reach

FIRST_ADMIN = "admin"


@transaction.atomic
def register(user: User, *, needs_approval: bool = False, actor: User | None = None) -> Project:
    """Save a new account, and give it its personal project."""
    user.is_active, user.awaiting_approval = not needs_approval, needs_approval
    user.save()
    record("user.registered", actor=actor or user, user=user.username, status=user.status)
    return personal_project(user)


def sign_up(request: HttpRequest, user: User) -> None:
    """Register somebody who has signed up, and accept the invitation with which they came."""
    invitation = invitations.remembered(request)
    is_vouched_for = invitation is not None and invitations.makes_accounts(invitation)
    register(user, needs_approval=config().signup == "approval" and not is_vouched_for)
    if invitation:
        with suppress(Refusal):  # its page says why, once they open it again
            invitations.accept(invitation, user)


@installation_locked()
def first_admin() -> tuple[User | None, bool]:
    """Find the oldest active administrator, or make one if there is nobody. Also say which it was."""
    if User.objects.exists():
        return oldest_admin(), False
    admin = User(username=FIRST_ADMIN, is_superuser=True)
    admin.set_unusable_password()
    register(admin)
    return admin, True


def oldest_admin() -> User | None:
    return User.objects.filter(is_superuser=True, is_active=True).order_by("id").first()


def reach_of(user: User) -> Reach:
    """Say which sources on the server itself this person may name."""
    if not (config().under_up and user.is_admin):
        return Reach(folders=False, loopback=False)
    on_this_network = Host.objects.in_fleet().filter(name=UP_HOST, isolation__in=("bubblewrap", "none"))
    return Reach(folders=True, loopback=on_this_network.exists())
