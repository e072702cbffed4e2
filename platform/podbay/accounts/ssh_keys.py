"""The public keys with which people pass the jump host."""

from collections.abc import Collection
from uuid import UUID

from django.db import transaction

from podbay.accounts.models import SshKey, User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Forbidden
from workspaces.recipes.ssh_keys import read_public_key
from workspaces.recipes.text import MAX_NAME_LENGTH, read_name

MAX_KEYS = 100


def add(user: User, key: str, name: str = "") -> SshKey:
    """Add a public key. Without a name, it is called by its comment."""
    if user.token and user.token.is_limited:
        detail = "A token that expires or is limited cannot add a key."
        raise Forbidden("limited_token", detail, "Add it under Account in the console.")
    read = read_public_key(key)
    comment = "".join(filter(str.isprintable, read.comment)).strip()[:MAX_NAME_LENGTH]
    name = read_name(name.strip() or comment or read.algorithm)
    with locked(users=[user.pk]):
        if same := user.ssh_keys.filter(fingerprint=read.fingerprint).first():
            detail = f"You have added that key already, as {same.name}."
            raise Conflict("key_exists", detail, "It works as it is.", field="key")
        if user.ssh_keys.count() >= MAX_KEYS:
            raise Conflict("too_many_keys", f"You have {MAX_KEYS} keys.", "Remove one first.", field="key")
        record("ssh_key.added", actor=user, name=name, fingerprint=read.fingerprint)
        return user.ssh_keys.create(name=name, algorithm=read.algorithm, fingerprint=read.fingerprint)


@transaction.atomic
def remove(key: SshKey, *, actor: User) -> None:
    """Remove a key. Connections that were opened with it close within seconds."""
    record("ssh_key.removed", actor=actor, name=key.name, fingerprint=key.fingerprint)
    key.delete()


def find(username: str, fingerprint: str) -> SshKey | None:
    """Find an active person's key."""
    keys = SshKey.objects.filter(fingerprint=fingerprint, user__is_active=True).select_related("user")
    return next((key for key in keys if key.user.username.casefold() == username.casefold()), None)


def authenticate_all(ids: Collection[UUID]) -> dict[UUID, User]:
    """Find the active people whose keys these still are, in one query."""
    keys = SshKey.objects.filter(pk__in=ids, user__is_active=True).select_related("user")
    return {key.id: key.user for key in keys.order_by()}
