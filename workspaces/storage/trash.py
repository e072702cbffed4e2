"""Deleting a workspace, getting it back, and removing it for good."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import NotFound
from workspaces.models import Chore, LogChunk, Project, Role, Sample, Workspace
from workspaces.policy import policy
from workspaces.projects.workspace_model import WorkspaceQuerySet
from workspaces.quotas import allowances
from workspaces.sessions import actions as sessions
from workspaces.storage import storage_tasks

EXPIRED_AT_ONCE = 100  # in one sweep


@exclusive()
def delete(workspace: Workspace, *, actor: User) -> None:
    """Stop a workspace and put it in the trash. This is accepted in every state."""
    rows = Workspace.objects.kept().filter(pk=workspace.pk)
    if (current := rows.first()) is None:
        raise NotFound("workspace")
    permissions.require_own(actor, current)
    discard(rows)
    record("workspace.deleted", actor=actor, workspace=current, name=current.name)
    sessions.stop(current, actor=actor)


def discard(workspaces: WorkspaceQuerySet) -> None:
    """Put them in the trash. Their files stay where they are, and count against quotas as before."""
    workspaces.update(deleted_at=timezone.now())


@exclusive()
def restore(workspace: Workspace, *, actor: User) -> None:
    current = Workspace.objects.in_trash_of(actor).filter(pk=workspace.pk).first()
    if current is None:
        raise NotFound("workspace in the trash")
    permissions.require_own(actor, current)
    allowances.check_new_workspace(current.owner, current.project)
    current.deleted_at = None
    current.save(update_fields=["deleted_at"])
    record("workspace.restored", actor=actor, workspace=current, name=current.name)


def known_to(user: User) -> WorkspaceQuerySet:
    """All in the trash that this person may name. An administrator may name anything."""
    deleted = Workspace.objects.in_trash()
    return deleted if user.is_superuser else deleted.filter(project__memberships__user=user)


def purgeable_by(user: User) -> WorkspaceQuerySet:
    """What emptying their trash removes: what they made, and all in the projects that they own."""
    theirs = Q(owner=user) | Q(project__in=Project.objects.open_to(user, Role.OWNER))
    return Workspace.objects.in_trash().filter(theirs)


@exclusive()
def purge(workspace: Workspace, *, actor: User) -> None:
    """Remove a deleted workspace for good."""
    current = known_to(actor).filter(pk=workspace.pk).first()
    if current is None:
        raise NotFound("workspace in the trash")
    if not actor.is_superuser:
        permissions.require_own(actor, current)
    _purge(current, actor)


@exclusive()
def empty(*, actor: User, only_jobs: bool = False) -> None:
    deleted = purgeable_by(actor)
    for workspace in deleted.filter(for_job=True) if only_jobs else deleted:
        _purge(workspace, actor)


def purge_expired(now: datetime) -> None:
    expired = Workspace.objects.in_trash().filter(deleted_at__lte=now - timedelta(days=policy.trash_days))
    for workspace in expired[:EXPIRED_AT_ONCE]:
        _purge(workspace, None)


def _purge(workspace: Workspace, actor: User | None) -> None:
    """Its logs and readings go at once, and a host removes its files. Usage and the audit log stay."""
    Workspace.objects.filter(pk=workspace.pk).update(purged_at=timezone.now(), warnings=[])
    LogChunk.objects.filter(session__workspace=workspace).delete()
    Sample.objects.filter(session__workspace=workspace).delete()
    if workspace.storage_pool:
        storage_tasks.add(Chore.Kind.PURGE, workspace)
    record("workspace.left_trash", actor=actor, workspace=workspace, name=workspace.name)
