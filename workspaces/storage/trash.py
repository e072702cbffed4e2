"""Deleting a workspace, getting it back, and removing volumes for good."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from workspaces.access import permissions, scopes
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.failures import failure_logged
from workspaces.changes.locks import locked
from workspaces.errors import NotFound
from workspaces.models import LogChunk, Project, Sample, StorageTask, Volume, Workspace
from workspaces.policy import policy
from workspaces.quotas import allowances
from workspaces.sessions import actions as sessions
from workspaces.storage import storage_tasks
from workspaces.storage.models import VolumeQuerySet

EXPIRED_AT_ONCE = 100  # in one sweep

Volumes = VolumeQuerySet[Volume]


def delete(workspace: Workspace, *, actor: User) -> None:
    """Stop a workspace and put it in the trash. This is accepted in every state."""
    with locked(projects=[workspace.project_id]):
        current = Workspace.objects.kept().filter(pk=workspace.pk).first()
        if current is None:
            raise NotFound("workspace")
        permissions.require_own(actor, current)
        discard(Volume.objects.filter(pk=current.pk))
        record("workspace.deleted", actor=actor, volume=current, name=current.name)
        sessions.stop(current, actor=actor)


def discard(volumes: Volumes) -> None:
    """Put volumes in the trash. Their files stay where they are, and count against quotas as before."""
    volumes.update(deleted_at=timezone.now())


def restore(workspace: Workspace, *, actor: User) -> None:
    """Take a workspace out of the trash, if its owner's quota of workspaces has room."""
    with locked(users=[workspace.owner_id], projects=[workspace.project_id]):
        current = Workspace.objects.in_trash_of(actor).filter(pk=workspace.pk).first()
        if current is None:
            raise NotFound("workspace in the trash")
        permissions.require_own(actor, current)
        allowances.check_new_workspace(current.owner, current.project)
        Volume.objects.filter(pk=current.pk).update(deleted_at=None)
        record("workspace.restored", actor=actor, volume=current, name=current.name)


def known_to(user: User) -> Volumes:
    """Select all in the trash that this person may name. An administrator may name anything."""
    deleted = Volume.objects.in_trash()
    return deleted if scopes.administers(user) else deleted.filter(scopes.sees(user))


def purgeable_by(user: User) -> Volumes:
    """Select what emptying their trash removes: what they made, and all in the projects that they own."""
    theirs = Q(owner=user) | Q(project__in=Project.objects.owned_by(user))
    return Volume.objects.in_trash().filter(scopes.member_of(user, "project__"), theirs)


def purge(volume: Volume, *, actor: User) -> None:
    """Remove a deleted volume for good."""
    if not scopes.administers(actor):
        permissions.require_own(actor, volume)
    if not _purge_if_among(known_to(actor), volume, actor):
        raise NotFound("workspace in the trash")


def empty(*, actor: User, only_jobs: bool = False) -> None:
    """Remove for good all in the trash that is this person's to remove."""
    deleted = purgeable_by(actor).of_jobs() if only_jobs else purgeable_by(actor)
    purge_all(deleted, actor=actor)


def purge_all(deleted: Volumes, *, actor: User | None) -> None:
    """Remove these deleted volumes for good. It checks no permission."""
    for volume in deleted:
        _purge_if_among(deleted, volume, actor)


def purge_expired(now: datetime) -> None:
    """Remove the volumes whose time in the trash is over."""
    expired = Volume.objects.in_trash().filter(deleted_at__lte=now - timedelta(days=policy.trash_days))
    for volume in expired.only("project")[:EXPIRED_AT_ONCE]:
        with failure_logged(f"Purging volume {volume.id}"):
            _purge_if_among(expired, volume, None)


def _purge_if_among(volumes: Volumes, volume: Volume, actor: User | None) -> bool:
    """Remove its logs and samples, and have a host remove its files. Usage and the audit log stay."""
    with locked(projects=[volume.project_id]):
        current = volumes.filter(pk=volume.pk).first()
        if current is None:
            return False
        Volume.objects.filter(pk=current.pk).update(purged_at=timezone.now(), warnings=[])
        LogChunk.objects.filter(session__volume=current).delete()
        Sample.objects.filter(session__volume=current).delete()
        if current.storage_pool:
            storage_tasks.add(StorageTask.Kind.PURGE, current)
        record("workspace.left_trash", actor=actor, volume=current, name=current.name)
        return True
