"""Changes to accounts."""

from podbay.accounts.models import User
from podbay.settings.config import config
from workspaces.access.permissions import personal_project
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.models import Project
from workspaces.recipes.repository import Reach

FIRST_ADMIN = "admin"


@exclusive()
def register(user: User, *, needs_approval: bool = False, actor: User | None = None) -> Project:
    user.is_active, user.awaiting_approval = not needs_approval, needs_approval
    user.save()
    record("user.registered", actor=actor or user, user=user.username, status=user.status)
    return personal_project(user)


@exclusive()
def first_admin() -> tuple[User | None, bool]:
    """The oldest active administrator, and whether they were made just now because there was nobody."""
    if User.objects.exists():
        return User.objects.filter(is_superuser=True, is_active=True).order_by("id").first(), False
    admin = User(username=FIRST_ADMIN, is_superuser=True)
    admin.set_unusable_password()
    register(admin)
    return admin, True


def reach_of(user: User) -> Reach:
    """Which sources on the server itself this person may name."""
    isolation = config().up_isolation if user.is_admin else ""
    return Reach(folders=bool(isolation), loopback=isolation in ("bubblewrap", "none"))
