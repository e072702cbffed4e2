"""Keys for Git over SSH. Podbay makes them, and a private half comes out only in a session."""

from contextlib import AbstractContextManager

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.db.models import Q, QuerySet

from workspaces.access import consents, permissions
from workspaces.access.sealing import seal
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.models import GitKey, Project, Session
from workspaces.protocol import GitKeys
from workspaces.recipes.ssh_keys import read_known_hosts


def find(user: User, project: Project | None = None) -> GitKey | None:
    """Find a project's deploy key, or with no project the person's own key."""
    return _rows(user, project).first()


def exists_for(user: User, project: Project) -> bool:
    """Say whether this person or this project has a key."""
    return GitKey.objects.filter(Q(user=user) | Q(project=project)).exists()


def store(project: Project | None, *, actor: User, known_hosts: str | None = None) -> GitKey:
    """Make the project's key, or else the actor's, unless it exists. Set its known hosts, if given."""
    lines = None if known_hosts is None else read_known_hosts(known_hosts)
    with _lock(actor, project):
        if project:
            permissions.require(actor, project.id)
        key = find(actor, project) or GitKey(project=project, user=None if project else actor)
        if not (key.sealed and key.is_readable):
            _generate(key)
            record("git_key.made", actor=actor, project=str(project or ""), public_key=key.public_key)
        if lines is not None and lines != key.known_hosts:
            key.known_hosts = lines
            record("git_key.hosts_changed", actor=actor, project=str(project or ""))
        key.save()
    return key


def delete(project: Project | None, *, actor: User) -> None:
    """Delete a key and its known hosts. Sessions that are running still have them."""
    with _lock(actor, project):
        if project:
            permissions.require(actor, project.id)
        deleted, _ = _rows(actor, project).delete()
        if deleted:
            record("git_key.deleted", actor=actor, project=str(project or ""))


def for_session(session: Session) -> GitKeys:
    """Decrypt what a session gets. One's own key goes where one's own secrets do."""
    volume, own, deploy, known_hosts = session.volume, "", "", ""
    for key in GitKey.objects.filter(Q(user=session.user_id) | Q(project=volume.project_id)):
        known_hosts += key.known_hosts
        if key.project_id and not volume.of_participant:
            deploy = key.private_key
        elif key.user_id and consents.is_given(volume, session.user_id):
            own = key.private_key
    return GitKeys(own=own, deploy=deploy, known_hosts=known_hosts)


def _rows(user: User, project: Project | None) -> QuerySet[GitKey]:
    return GitKey.objects.filter(project=project) if project else GitKey.objects.filter(user=user)


def _lock(actor: User, project: Project | None) -> AbstractContextManager[None]:
    return locked(projects=[project.id]) if project else locked(users=[actor.pk])


def _generate(key: GitKey) -> None:
    private = Ed25519PrivateKey.generate()
    text = private.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
    public = private.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    key.sealed, key.public_key = seal({"key": text}), f"{public} podbay"
