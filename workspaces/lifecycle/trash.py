"""Deleting a workspace, and getting it back."""

from django.utils import timezone

from workspaces import limits
from workspaces.errors import Conflict, NotFound
from workspaces.lifecycle import access, sessions
from workspaces.lifecycle.changes import exclusive, record
from workspaces.models import Chore, Workspace
from workspaces.models.people import User


@exclusive()
def delete(workspace: Workspace, *, actor: User) -> None:
    """Accepted in every state."""
    current = Workspace.objects.kept().filter(pk=workspace.pk).first()
    if current is None:
        raise NotFound("workspace")
    access.require_own(actor, current)
    discard(current)
    record("workspace.deleted", actor=actor, workspace=current, name=current.name)
    sessions.stop(current, actor=actor)


def discard(workspace: Workspace) -> None:
    """The files stay where they are until the trash period is over."""
    workspace.deleted_at = timezone.now()
    workspace.save(update_fields=["deleted_at"])
    if workspace.storage_pool and (due := workspace.removed_at):
        Chore.objects.create(
            kind=Chore.Kind.PURGE, workspace=workspace, storage_pool=workspace.storage_pool, not_before=due
        )


@exclusive()
def restore(workspace: Workspace, *, actor: User) -> None:
    current = Workspace.objects.in_trash_of(actor).filter(pk=workspace.pk).first()
    if current is None:
        raise NotFound("workspace in the trash")
    access.require_own(actor, current)
    limits.check_new_workspace(current.owner, current.project)
    purge = current.chores.filter(kind=Chore.Kind.PURGE, move=None)
    # The trash period may have been shorter when it was deleted.
    if purge.exclude(host=None).exists() or current.events.filter(kind="workspace.purged").exists():
        raise Conflict("already_purged", "Its files have been removed for good.", "Create it anew.")
    purge.delete()
    current.deleted_at = None
    current.save(update_fields=["deleted_at"])
    record("workspace.restored", actor=actor, workspace=current, name=current.name)
