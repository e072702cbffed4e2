"""Personal API tokens."""

from datetime import timedelta

from django.utils import timezone

from podbay.accounts.models import ApiToken, User
from workspaces.access.tokens import digest, new_token
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import Conflict
from workspaces.recipes.text import read_name

PREFIX = "pbt_"
MAX_TOKENS = 100
_NOTE_USE_EVERY = timedelta(minutes=5)


@exclusive()
def issue(user: User, name: str) -> tuple[ApiToken, str]:
    """The row and the secret, which cannot be had again."""
    if user.tokens.count() >= MAX_TOKENS:
        raise Conflict("too_many_tokens", f"You have {MAX_TOKENS} tokens.", "Revoke one first.", field="name")
    secret = new_token(PREFIX)
    token = ApiToken.objects.create(user=user, name=read_name(name), digest=digest(secret), hint=secret[-4:])
    record("token.issued", actor=user, name=token.name)
    return token, secret


@exclusive()
def revoke(token: ApiToken, *, actor: User) -> None:
    record("token.revoked", actor=actor, name=token.name, user=token.user.username)
    token.delete()


def authenticate(secret: str) -> User | None:
    token = (
        ApiToken.objects.select_related("user").filter(digest=digest(secret), user__is_active=True).first()
    )
    if token is None:
        return None
    now = timezone.now()
    if token.used_at is None or now - token.used_at > _NOTE_USE_EVERY:
        ApiToken.objects.filter(pk=token.pk).update(used_at=now)
    return token.user


def from_header(authorization: str) -> str:
    """Jupyter's own clients say `token` where others say `Bearer`."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() in ("bearer", "token") else ""
