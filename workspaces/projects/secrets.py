"""A project's secrets. A value goes in, and comes out only in a session."""

import re
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import urlsplit

from django.db.models import F, Q
from django.utils import timezone

from workspaces.access import permissions
from workspaces.access.sealing import seal, unseal
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Invalid
from workspaces.models import Project, Secret, Session
from workspaces.protocol import GitCredential
from workspaces.recipes.repository import TOKEN_USER, Credential, read_git_server
from workspaces.recipes.text import read_line

MAX_SECRETS = 100
MAX_VALUE_BYTES = 16 * 2**10

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
_PODBAYS_OWN = re.compile(r"PATH|HOME|VIRTUAL_ENV|(PODBAY|IPUSIM|JUPYTER|JPY)_.*")


@dataclass
class SessionSecrets:
    variables: dict[str, str] = field(default_factory=dict)
    git_credentials: list[GitCredential] = field(default_factory=list)


def store(
    project: Project,
    name: str,
    value: str,
    *,
    actor: User,
    git_url: str = "",
    git_username: str = "",
    is_personal: bool = False,
) -> Secret:
    """Add or replace a secret, which sessions get from their next start. The actor's own stays theirs."""
    with locked(projects=[project.id]):
        permissions.require(actor, project.id)
        name, value = _read_name(name), _read_value(value)
        git_url = read_git_server(git_url) if git_url.strip() else ""
        if git_url:
            value = read_line(value, field="value", limit=MAX_VALUE_BYTES)
        if project.secrets.exclude(name=name).count() >= MAX_SECRETS:
            raise Invalid("too_many_secrets", f"The project has {MAX_SECRETS} secrets.", "Delete one first.")
        username = read_line(git_username, field="git_username", limit=1000) or TOKEN_USER
        is_personal |= project.secrets.filter(name=name, only_for=actor).exists()
        fields = {
            "sealed": seal({"value": value, "username": username}),
            "git_url": git_url,
            "only_for": actor if is_personal else None,
            "changed_at": timezone.now(),
        }
        record("secret.stored", actor=actor, project=project.name, name=name)
        return Secret.objects.update_or_create(fields, project=project, name=name)[0]


def store_pasted(project: Project, address: str, credential: Credential, *, actor: User) -> None:
    """Keep a token for its person and that one repository, so that it replaces no other."""
    address = address.replace("git://", "https://", 1)
    taken = set(project.secrets.exclude(git_url=address, only_for=actor).values_list("name", flat=True))
    stem = "GIT_TOKEN_" + re.sub(r"\W", "_", urlsplit(address).hostname or "").upper()[:80]
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    name = next(each for each in names if each not in taken)
    project.secrets.filter(git_url=address, only_for=actor).delete()
    token, username = credential.token, credential.username
    store(project, name, token, actor=actor, git_url=address, git_username=username, is_personal=True)


def delete(secret: Secret, *, actor: User) -> None:
    """Delete a secret. Sessions that are running still have it."""
    with locked(projects=[secret.project_id]):
        permissions.require(actor, secret.project_id)
        Secret.objects.filter(pk=secret.pk).delete()
        record("secret.deleted", actor=actor, project=secret.project.name, name=secret.name)


def for_session(session: Session) -> SessionSecrets:
    """Decrypt what a session gets. A person's own token stays out of others' volumes and code."""
    volume, found = session.volume, SessionSecrets()
    allowed = Q(only_for=None)
    if volume.owner_id == session.user_id:
        allowed |= Q(only_for=session.user_id)
    secrets = Secret.objects.filter(allowed, project=volume.project_id)
    personal_first = F("only_for").asc(nulls_last=True)  # Git takes the first that fits
    for secret in secrets.order_by(personal_first, "name"):
        if content := unseal(secret.sealed):
            found.variables[secret.name] = token = content["value"]
            if secret.git_url:
                found.git_credentials.append(
                    GitCredential(url=secret.git_url, username=content["username"], token=token)
                )
    return found


def _read_name(text: str) -> str:
    name = text.strip()
    if not _NAME.fullmatch(name):
        remedy = "Use up to 100 letters, digits and underscores, as in HF_TOKEN."
        raise Invalid("invalid_name", "That cannot be a variable's name.", remedy, field="name")
    if _PODBAYS_OWN.fullmatch(name):
        raise Invalid("invalid_name", f"Podbay sets {name} itself.", "Choose another name.", field="name")
    return name


def _read_value(text: str) -> str:
    """Trim a pasted value of one line. A key of several lines needs its last line break, and keeps it."""
    text = text.replace("\r\n", "\n").lstrip("\ufeff")
    value = text if "\n" in text.strip() else text.strip()
    if (
        not value
        or len(value.encode(errors="replace")) > MAX_VALUE_BYTES
        or re.search("[\0\ud800-\udfff]", value)
    ):
        detail = f"The value is empty, is over {MAX_VALUE_BYTES // 1024} KiB, or is not text."
        raise Invalid("invalid_value", detail, "Paste it again; encode binary data as Base64.", field="value")
    return value
