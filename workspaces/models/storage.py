"""Work on the files of workspaces that have no session."""

import uuid
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.models.fleet import Host
from workspaces.models.workspace import Workspace


class Move(models.Model):
    """A workspace on its way to another storage pool. It cannot start until the move has ended."""

    class State(models.TextChoices):
        EXPORTING = "exporting"
        IMPORTING = "importing"
        CLEANING = "cleaning"
        DONE = "done"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="moves")
    from_pool = models.CharField(max_length=63)
    to_pool = models.CharField(max_length=63)
    state = models.CharField(max_length=16, choices=State, default=State.EXPORTING)
    digest = models.CharField(max_length=64, default="")
    message = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["workspace"], condition=models.Q(ended_at__isnull=True), name="one_move_per_workspace"
            )
        ]

    @property
    def archive(self) -> Path:
        return Path(settings.TRANSFER_DIR) / f"{self.id}.tar"


class Chore(models.Model):
    """Taken by the first host of its pool that asks, and deleted when that host reports on it."""

    class Kind(models.TextChoices):
        PURGE = "purge"
        EXPORT = "export"
        IMPORT = "import"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    kind = models.CharField(max_length=16, choices=Kind)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="chores")
    storage_pool = models.CharField(max_length=63)
    move = models.ForeignKey(Move, models.PROTECT, null=True, related_name="chores")
    host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="chores")
    not_before = models.DateTimeField(default=timezone.now)
