"""Secrets, of a project or of one person. A value goes in, and comes out only in a session."""

import re
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from workspaces.access import consents, permissions
from workspaces.access.sealing import seal, unseal
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Invalid
from workspaces.models import Project, Role, Secret, Session
from workspaces.protocol import GitCredential
from workspaces.recipes.repository import TOKEN_USER, Credential, read_git_server
from workspaces.recipes.text import read_line
from workspaces.recipes.variables import MAX_VALUE_BYTES, read_variable_name, read_variable_value

MAX_SECRETS = 100


@dataclass
class SessionSecrets:
    variables: dict[str, str] = field(default_factory=dict)
    git_credentials: list[GitCredential] = field(default_factory=list)


def listed_for(project: Project, user: User) -> QuerySet[Secret]:
    """Select the secrets whose names a member sees. A participant sees only those that they get."""
    secrets = project.secrets.select_related("only_for")
    if permissions.role_in(user, project.id) == Role.PARTICIPANT:
        return secrets.filter(Q(for_participants=True) | Q(only_for=user))
    return secrets


def own(user: User) -> QuerySet[Secret]:
    """Select a person's own secrets, which are of no project."""
    return Secret.objects.filter(project=None, only_for=user).select_related("only_for")


def store(
    project: Project,
    name: str,
    value: str,
    *,
    actor: User,
    git_url: str = "",
    git_username: str = "",
    for_participants: bool = False,
) -> Secret:
    """Add or replace a secret, which sessions get from their next start. The actor's own stays theirs."""
    with locked(projects=[project.id]):
        permissions.require(actor, project.id)
        name = read_variable_name(name)
        if project.variables.filter(name=name).exists():
            raise Conflict("name_taken", f"{name} is a plain variable.", "Delete that first.", field="name")
        stays_own = not for_participants and project.secrets.filter(name=name, only_for=actor).exists()
        fields = _content(value, git_url, git_username)
        fields |= {"only_for": actor if stays_own else None, "for_participants": for_participants}
        _require_room(project.secrets.filter(only_for=None), name)
        record("secret.stored", actor=actor, project=project.name, name=name)
        return Secret.objects.update_or_create(fields, project=project, name=name)[0]


def store_own(name: str, value: str, *, actor: User, git_url: str = "", git_username: str = "") -> Secret:
    """Add or replace one of the actor's own secrets."""
    name, fields = read_variable_name(name), _content(value, git_url, git_username)
    with locked(users=[actor.pk]):
        _require_room(own(actor), name)
        record("secret.stored", actor=actor, name=name)
        return Secret.objects.update_or_create(fields, project=None, only_for=actor, name=name)[0]


def store_pasted(project: Project, address: str, credential: Credential, *, actor: User) -> None:
    """Keep a token for its person and that one repository. The caller holds the project's lock."""
    address = address.replace("git://", "https://", 1)
    theirs = project.secrets.filter(only_for=actor)
    theirs.filter(git_url=address).delete()
    taken = set(project.secrets.values_list("name", flat=True))
    stem = "GIT_TOKEN_" + re.sub(r"\W", "_", urlsplit(address).hostname or "").upper()[:80]
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    name = next(each for each in names if each not in taken)
    _require_room(theirs, name)
    fields = _content(credential.token, address, credential.username)
    Secret.objects.create(project=project, name=name, only_for=actor, **fields)
    record("secret.stored", actor=actor, project=project.name, name=name)


def delete(secret: Secret, *, actor: User) -> None:
    """Delete a secret. Sessions that are running still have it."""
    with locked(projects=[secret.project_id] if secret.project_id else []):
        if secret.project_id and secret.only_for_id != actor.pk:
            permissions.require(actor, secret.project_id)
        Secret.objects.filter(pk=secret.pk).delete()
        record("secret.deleted", actor=actor, project=str(secret.project or ""), name=secret.name)


def for_session(session: Session) -> SessionSecrets:
    """Decrypt what a session gets. Of two with one name, the starter's own wins."""
    volume, found = session.volume, SessionSecrets()
    allowed = Q(project=volume.project_id, only_for=None)
    if volume.of_participant:
        allowed &= Q(for_participants=True)
    if consents.is_given(volume, session.user_id):
        allowed |= Q(only_for=session.user_id) & (Q(project=volume.project_id) | Q(project=None))
    own_first = F("only_for").asc(nulls_last=True)  # Git takes the first that fits
    for secret in Secret.objects.filter(allowed).order_by(own_first, "name"):
        if secret.name not in found.variables and (content := unseal(secret.sealed)):
            found.variables[secret.name] = token = content["value"]
            if secret.git_url:
                found.git_credentials.append(
                    GitCredential(url=secret.git_url, username=content["username"], token=token)
                )
    return found


def _content(value: str, git_url: str, git_username: str) -> dict[str, Any]:
    value = read_variable_value(value)
    if not value:
        raise Invalid("invalid_value", "The value is empty.", "Paste it again.", field="value")
    git_url = read_git_server(git_url) if git_url.strip() else ""
    if git_url:
        value = read_line(value, field="value", limit=MAX_VALUE_BYTES)
    username = read_line(git_username, field="git_username", limit=1000) or TOKEN_USER
    sealed = seal({"value": value, "username": username})
    return {"sealed": sealed, "git_url": git_url, "changed_at": timezone.now()}


def _require_room(secrets: QuerySet[Secret], name: str) -> None:
    if secrets.exclude(name=name).count() >= MAX_SECRETS:
        raise Invalid("too_many_secrets", f"There are {MAX_SECRETS} secrets already.", "Delete one first.")
