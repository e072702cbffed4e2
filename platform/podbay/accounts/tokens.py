"""Personal API tokens."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from podbay.accounts.models import ApiToken, User
from workspaces.access import permissions, scopes
from workspaces.access.tokens import digest, new_token
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Forbidden, Invalid
from workspaces.models import Project
from workspaces.recipes.text import read_name

PREFIX = "pbt_"
MAX_TOKENS = 100
LONGEST_LIFE = timedelta(days=3653)
_NOTE_USE_EVERY = timedelta(minutes=5)


def issue(
    user: User, name: str, *, expires_at: datetime | None = None, read_only: bool = False, project: str = ""
) -> tuple[ApiToken, str]:
    """Make a token, and give its row and its secret, which cannot be had again."""
    if user.token and user.token.is_limited:
        detail = "A token that expires or is limited cannot make another."
        raise Forbidden("limited_token", detail, "Make it under Account in the console.")
    if expires_at and not timezone.now() < expires_at < timezone.now() + LONGEST_LIFE:
        detail = "That expiry has passed, or is over ten years away."
        raise Invalid("invalid_expiry", detail, "Choose another, or none.", field="expires_at")
    limits = {
        "expires_at": expires_at,
        "read_only": read_only,
        "project": permissions.one_project(Project.objects.visible_to(user), project) if project else None,
    }
    secret = new_token(PREFIX)
    with locked(users=[user.pk]):
        if user.tokens.count() >= MAX_TOKENS:
            detail = f"You have {MAX_TOKENS} tokens."
            raise Conflict("too_many_tokens", detail, "Revoke one first.", field="name")
        token = ApiToken.objects.create(
            user=user, name=read_name(name), digest=digest(secret), hint=secret[-4:], **limits
        )
        record("token.issued", actor=user, name=token.name)
    return token, secret


@transaction.atomic
def revoke(token: ApiToken, *, actor: User) -> None:
    record("token.revoked", actor=actor, name=token.name, user=token.user.username)
    token.delete()


def authenticate(secret: str) -> User | None:
    """Find the active person whose token this is."""
    return authenticate_all([secret]).get(secret)


def authenticate_all(secrets: Collection[str]) -> dict[str, User]:
    """Find the active people whose tokens these are, in one query, and note the tokens' use."""
    by_digest, now = {digest(secret): secret for secret in secrets}, timezone.now()
    known = ApiToken.objects.filter(digest__in=by_digest, user__is_active=True).select_related("user")
    found = [token for token in known.order_by() if not token.has_expired]
    for token in found:
        token.user.token = token
        scopes.limit_to(token.user, token.project_id)
    if unnoted := [each.pk for each in found if not each.used_at or now - each.used_at > _NOTE_USE_EVERY]:
        ApiToken.objects.filter(pk__in=unnoted).update(used_at=now)
    return {by_digest[token.digest]: token.user for token in found}


def require_write(user: User) -> None:
    """Refuse somebody who came with a token that only reads."""
    if user.token and user.token.read_only:
        raise Forbidden("read_only_token", "This token only reads.", "Use one that may make changes.")


def from_header(authorization: str) -> str:
    """Read the token in an Authorization header. Jupyter's clients say `token` where others say `Bearer`."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() in ("bearer", "token") else ""
