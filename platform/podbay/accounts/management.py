"""What administrators do to accounts."""

from contextlib import AbstractContextManager

from allauth.account.adapter import get_adapter
from allauth.account.models import EmailAddress
from allauth.socialaccount.models import SocialAccount
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import Q
from django.utils import timezone

from podbay.accounts import people
from podbay.accounts.models import ApiToken, GatewayPass, Invitation, SshKey, User
from podbay.accounts.sign_in_link import link_for
from workspaces.changes.audit import record
from workspaces.changes.locks import installation_locked, locked
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.models import GitKey, Secret, Session
from workspaces.projects import members, succession
from workspaces.recipes.text import read_line
from workspaces.sessions import actions as sessions


@installation_locked()
def create(username: str, email: str = "", *, is_admin: bool = False, actor: User | None) -> User:
    """Create an active account with no password. Its owner gets in by a sign-in link."""
    user = User(username=free_username(username), email=_free_email(email), is_superuser=is_admin)
    user.set_unusable_password()
    people.register(user, actor=actor)
    if user.email:
        EmailAddress.objects.create(user=user, email=user.email, primary=True)
    if is_admin:
        record("user.promoted", actor=actor, user=user.username)
    return user


def approve(user: User, *, actor: User | None) -> None:
    """Let in somebody who has signed up."""
    _let_in(user, "pending", "user.approved", actor)


def reinstate(user: User, *, actor: User | None) -> None:
    """Let a suspended person back in."""
    _let_in(user, "suspended", "user.reinstated", actor)


def suspend(user: User, *, actor: User | None, why: str = "") -> None:
    """Shut somebody out, or turn their sign-up down. Their sessions stop, and their files are kept."""
    why = sessions.read_reason(why)
    with _locked_with_administrators(user):
        user.refresh_from_db()
        if user.status == "suspended":
            return
        _keep_an_administrator_besides(user)
        _update(user, is_active=False, awaiting_approval=False)
        record("user.suspended", actor=actor, user=user.username, reason=why)
        theirs = Session.objects.filter(user=user)
        sessions.stop_as_admin(theirs, actor=actor, why=why or "your account was suspended.")


def delete(user: User, *, actor: User, hand_over_to: str = "") -> None:
    """Delete an account, with its credentials and homes. Its work is handed over, or goes to the trash."""
    heir = members.find_user(hand_over_to, "hand_over_to") if hand_over_to.strip() else None
    if user in (actor, heir):
        detail = "You cannot delete your own account." if user == actor else "That is the person who leaves."
        raise Conflict("same_account", detail, "Name, or ask, somebody else.", field="hand_over_to")
    with (
        _locked_with_administrators(user, *([heir] if heir else [])),
        locked(projects=succession.projects_of(user)),
    ):
        user.refresh_from_db()
        if user.deleted_at:
            raise NotFound("user")
        _keep_an_administrator_besides(user)
        succession.pass_on(user, heir, actor=actor)
        record("user.deleted", actor=actor, user=user.username, handed_over_to=heir and heir.username)
        _forget(user)


def set_admin(user: User, is_admin: bool, *, actor: User | None) -> None:
    """Promote or demote somebody. The last administrator cannot be demoted."""
    with _locked_with_administrators(user):
        user.refresh_from_db()
        if user.is_superuser == is_admin:
            return
        _keep_an_administrator_besides(user)
        _update(user, is_superuser=is_admin)
        record("user.promoted" if is_admin else "user.demoted", actor=actor, user=user.username)


def issue_sign_in_link(user: User, *, actor: User | None) -> str:
    """Make a link that signs an active person in once."""
    user.refresh_from_db()
    if not user.is_active:
        raise _wrong_status(user)
    record("user.sign_in_link_issued", actor=actor, user=user.username)
    return link_for(user)


def _let_in(user: User, status: str, kind: str, actor: User | None) -> None:
    with locked(users=[user.pk]):
        user.refresh_from_db()
        if user.is_active:
            return
        if user.status != status:
            raise _wrong_status(user)
        _update(user, is_active=True, awaiting_approval=False)
        record(kind, actor=actor, user=user.username)


def _forget(user: User) -> None:
    """Remove all that is personal, and free the username and the address for others."""
    for model in (ApiToken, SshKey, GitKey, GatewayPass, EmailAddress, SocialAccount):
        model.objects.filter(user=user).delete()
    Secret.objects.filter(only_for=user).delete()
    Invitation.objects.filter(Q(issued_by=user) | Q(account=user)).delete()
    user.username = f"{user.username[:120]} (deleted {user.pk})"  # nobody can choose one with a space
    user.email = user.first_name = user.last_name = ""
    user.is_active = user.is_superuser = user.awaiting_approval = False
    user.deleted_at = timezone.now()
    user.set_unusable_password()
    user.save()


def _locked_with_administrators(*users: User) -> AbstractContextManager[None]:
    """Lock them all, or the last two could each remove the other at once."""
    administrators = User.objects.filter(is_superuser=True).values_list("pk", flat=True)
    return locked(users=[*(user.pk for user in users), *administrators])


def _keep_an_administrator_besides(user: User) -> None:
    others = User.objects.filter(is_active=True, is_superuser=True).exclude(pk=user.pk)
    if user.is_admin and not others.exists():
        raise Conflict(
            "last_administrator",
            f"{user.username} is the only administrator.",
            "Make somebody else an administrator first.",
        )


def _update(user: User, **fields: bool) -> None:
    User.objects.filter(pk=user.pk).update(**fields)
    user.refresh_from_db()


def _wrong_status(user: User) -> Conflict:
    remedy = "Approve the account." if user.status == "pending" else "Reinstate the account."
    return Conflict(f"user_{user.status}", f"The account {user.username} is {user.status}.", remedy)


def free_username(text: str) -> str:
    """Check a username, and refuse one that is in use."""
    username = User.normalize_username(read_line(text, field="username", limit=150))
    try:
        get_adapter().clean_username(username, shallow=True)
    except ValidationError:
        remedy = "Use up to 150 letters, digits and @ . + - _ characters."
        raise Invalid("invalid_username", "That cannot be a username.", remedy, field="username") from None
    if User.objects.filter(username__iexact=username).exists():
        raise Conflict(
            "name_taken", f"The username {username} is in use.", "Choose another.", field="username"
        )
    return username


def _free_email(text: str) -> str:
    if not (email := read_line(text, field="email", limit=254).lower()):
        return ""
    try:
        validate_email(email)
    except ValidationError:
        remedy = "Write it as name@example.org, or leave it out."
        raise Invalid("invalid_email", "That is not an email address.", remedy, field="email") from None
    if User.objects.filter(email__iexact=email).exists() or EmailAddress.objects.filter(email=email).exists():
        raise Conflict("email_taken", "Another account has that address.", "Use that account.", field="email")
    return email
