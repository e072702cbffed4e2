"""Personal API tokens."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from podbay.accounts.models import ApiToken, User
from workspaces.access.tokens import digest, new_token
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict
from workspaces.recipes.text import read_name

PREFIX = "pbt_"
MAX_TOKENS = 100
_NOTE_USE_EVERY = timedelta(minutes=5)


def issue(user: User, name: str) -> tuple[ApiToken, str]:
    """Make a token, and give its row and its secret, which cannot be had again."""
    secret = new_token(PREFIX)
    with locked(users=[user.pk]):
        if user.tokens.count() >= MAX_TOKENS:
            detail = f"You have {MAX_TOKENS} tokens."
            raise Conflict("too_many_tokens", detail, "Revoke one first.", field="name")
        token = ApiToken.objects.create(
            user=user, name=read_name(name), digest=digest(secret), hint=secret[-4:]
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
    found = (
        ApiToken.objects.filter(digest__in=by_digest, user__is_active=True).select_related("user").order_by()
    )
    if unnoted := [each.pk for each in found if not each.used_at or now - each.used_at > _NOTE_USE_EVERY]:
        ApiToken.objects.filter(pk__in=unnoted).update(used_at=now)
    return {by_digest[token.digest]: token.user for token in found}


def from_header(authorization: str) -> str:
    """Read the token in an Authorization header. Jupyter's clients say `token` where others say `Bearer`."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() in ("bearer", "token") else ""
