"""Work on workspaces' files that hosts do outside any session."""

import uuid
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.fleet.models import Host
from workspaces.projects.workspace_model import Workspace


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


class Download(models.Model):
    """A folder that a host is packing, or has packed, for somebody to fetch. Its chore has the same id."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="downloads")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    folder = models.CharField(max_length=16)
    problem = models.TextField(default="")
    ended_at = models.DateTimeField(null=True)

    @property
    def archive(self) -> Path:
        return Path(settings.TRANSFER_DIR) / f"{self.id}.tar.gz"


class Chore(models.Model):
    """Taken by the first host of its pool that asks, and deleted when that host reports on it."""

    class Kind(models.TextChoices):
        PURGE = "purge"
        EXPORT = "export"
        IMPORT = "import"
        TRIM = "trim"
        COPY = "copy"
        PACK = "pack"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    kind = models.CharField(max_length=16, choices=Kind)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="chores")
    storage_pool = models.CharField(max_length=63)
    move = models.ForeignKey(Move, models.PROTECT, null=True, related_name="chores")
    source = models.ForeignKey(Workspace, models.PROTECT, null=True, related_name="copy_chores")
    folders = models.JSONField(default=list)
    title = models.CharField(max_length=63, default="files")
    host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="chores")
    not_before = models.DateTimeField(default=timezone.now)
