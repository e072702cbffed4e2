"""Volumes, and the work that hosts do on them outside any session."""

import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self, TypeVar

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces import protocol
from workspaces.access import scopes
from workspaces.access.users import User
from workspaces.policy import policy
from workspaces.recipes.repository import is_folder
from workspaces.wording import GIB

V = TypeVar("V", bound="Volume")


class VolumeQuerySet(models.QuerySet[V]):
    def stored(self) -> Self:
        """Select those whose files count against quotas, which includes the trash."""
        return self.filter(purged_at=None)

    def kept(self) -> Self:
        """Select those that nobody has deleted."""
        return self.filter(deleted_at=None)

    def in_trash(self) -> Self:
        """Select those that are deleted but not yet purged, the latest first."""
        return self.stored().filter(deleted_at__isnull=False).order_by("-deleted_at", "id")

    def in_trash_of(self, user: User) -> Self:
        """Select those in the trash of this person's projects whose time there is not over."""
        since = timezone.now() - timedelta(days=policy.trash_days)
        return self.in_trash().filter(scopes.sees(user), deleted_at__gt=since)

    def of_jobs(self) -> Self:
        """Select those of jobs and of deployments, which no list shows one by one."""
        return self.exclude(kind=Volume.Kind.WORKSPACE)

    def total_bytes(self) -> int:
        return self.aggregate(total=models.Sum("disk_bytes", default=0))["total"]


class Volume(models.Model):
    """The folder that a session works in: its files, its installed packages, and each member's home.

    A workspace is a volume that people open. Jobs and deployments have theirs, which no list shows.
    """

    class Kind(models.TextChoices):
        WORKSPACE = "workspace"
        JOB = "job"
        DEPLOYMENT = "deployment"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)  # also its folder's name on a host
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.WORKSPACE)
    project = models.ForeignKey("Project", models.PROTECT, related_name="volumes")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="volumes")
    name = models.CharField(max_length=100)
    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)
    purged_at = models.DateTimeField(null=True)  # it left the trash for good
    # A participant's code may be in it. Whoever starts it, it gets only what a participant may have.
    of_participant = models.BooleanField(default=False)

    storage_pool = models.CharField(max_length=63, default="")  # blank while it has no files anywhere
    disk_bytes = models.PositiveBigIntegerField(default=0)

    # Where its first files come from.
    repository = models.CharField(max_length=1100, default="")
    ref = models.CharField(max_length=250, default="")
    link = models.CharField(max_length=1000, default="")  # a ref and a path, until a host tells them apart
    open_path = models.CharField(max_length=1000, default="")
    template = models.CharField(max_length=100, default="")
    commit = models.CharField(max_length=64, default="")
    filled = models.BooleanField(default=False)
    copied = models.BooleanField(default=False)  # so it has files, though no session of its own made them
    copy_problem = models.TextField(default="")  # why it has none of its original's files

    # What is installed in it.
    image = models.ForeignKey("Image", models.PROTECT, related_name="volumes")
    image_version = models.CharField(max_length=100, default="")
    newer_image = models.BooleanField(default=False)
    environment_epoch = models.PositiveIntegerField(default=0)
    requirements_file = models.CharField(max_length=500, default="")
    pip_packages = models.JSONField(default=list)
    environment_files = models.JSONField(default=list)  # of its repository, that the last set-up used
    warnings = models.JSONField(default=list)

    # If release 0.1.0 made it, with one home for all members: who gets that, and whether others used it.
    common_home_owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"
    )
    common_home_shared = models.BooleanField(default=False)

    objects = VolumeQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "id"]
        indexes = [
            models.Index(
                name="trash",
                fields=["deleted_at"],
                condition=models.Q(deleted_at__isnull=False, purged_at=None),
            ),
            models.Index(name="stored_by_owner", fields=["owner"], condition=models.Q(purged_at=None)),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def removed_at(self) -> datetime | None:
        """When a deleted one leaves the trash."""
        return self.deleted_at + timedelta(days=policy.trash_days) if self.deleted_at else None

    @property
    def source(self) -> protocol.Source:
        """What a host fills it from."""
        if self.repository:
            return protocol.Source(
                kind="folder" if is_folder(self.repository) else "git",
                location=self.repository,
                ref=self.ref,
                link=self.link,
                max_bytes=int(policy.max_repository_gib * GIB),
            )
        if self.template:
            return protocol.Source(kind="template", location=self.template)
        return protocol.Source()

    def home_of(self, user_id: int) -> protocol.Home:
        """Name this person's home folder in it, for a host."""
        return protocol.Home(
            user=user_id,
            common_goes_to=self.common_home_owner_id or self.owner_id,
            common_was_shared=self.common_home_shared,
        )

    def is_being_moved(self) -> bool:
        return self.moves.filter(ended_at=None).exists()

    def awaits_its_copy(self) -> bool:
        """Say whether a host has yet to copy its original's files into it."""
        return self.copied and self.storage_tasks.filter(kind=StorageTask.Kind.COPY).exists()


class Move(models.Model):
    """A volume on its way to another storage pool. No session starts on it until the move has ended."""

    class State(models.TextChoices):
        EXPORTING = "exporting"
        IMPORTING = "importing"
        CLEANING = "cleaning"
        DONE = "done"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    volume = models.ForeignKey(Volume, models.PROTECT, related_name="moves")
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
                fields=["volume"], condition=models.Q(ended_at__isnull=True), name="one_move_per_volume"
            )
        ]

    @property
    def archive(self) -> Path:
        return Path(settings.TRANSFER_DIR) / f"{self.id}.tar"


class Download(models.Model):
    """What a host is sending, or has sent, for somebody to fetch. Its task has the same id.

    It is a folder as an archive; or with a `path`, one file or one folder's listing.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    volume = models.ForeignKey(Volume, models.PROTECT, related_name="downloads")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    folder = models.CharField(max_length=16)
    path = models.TextField(null=True)
    max_bytes = models.PositiveBigIntegerField(null=True)  # of a file that is to be sent
    found = models.CharField(max_length=16, default="")  # at the path, as a `StorageTaskReport` says it
    is_awaited = models.BooleanField(default=True)  # by a request, so that no other should take it
    problem = models.TextField(default="")
    ended_at = models.DateTimeField(null=True)

    @property
    def archive(self) -> Path:
        return Path(settings.TRANSFER_DIR) / f"{self.id}.tar.gz"


class StorageTask(models.Model):
    """Work on a volume. The first host of its pool that asks takes it, and its report deletes the row."""

    class Kind(models.TextChoices):
        PURGE = "purge"
        EXPORT = "export"
        IMPORT = "import"
        TRIM = "trim"
        COPY = "copy"
        PACK = "pack"
        READ = "read"
        REMOVE_HOME = "remove_home"
        PURGE_PROJECT = "purge_project"  # the folder of the volume's project

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    kind = models.CharField(max_length=16, choices=Kind)
    volume = models.ForeignKey(Volume, models.PROTECT, related_name="storage_tasks")
    storage_pool = models.CharField(max_length=63)
    move = models.ForeignKey(Move, models.PROTECT, null=True, related_name="storage_tasks")
    source = models.ForeignKey(Volume, models.PROTECT, null=True, related_name="copy_tasks")
    outputs_of = models.ForeignKey(Volume, models.PROTECT, null=True, related_name="+")  # that a copy adds
    folders = models.JSONField(default=list)
    home_of = models.PositiveBigIntegerField(null=True)  # the account whose home is to be removed
    title = models.CharField(max_length=63, default="files")
    host = models.ForeignKey("Host", models.PROTECT, null=True, related_name="storage_tasks")
    not_before = models.DateTimeField(default=timezone.now)
