"""A workspace: a recipe, and where its files are."""

import uuid
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models
from django.db.models.functions import RowNumber
from django.utils import timezone

from workspaces import protocol
from workspaces.access.users import User
from workspaces.catalog.models import Image, MachineType
from workspaces.policy import policy
from workspaces.projects.models import Project
from workspaces.recipes.images import stand_in_note
from workspaces.recipes.repository import is_folder
from workspaces.wording import GIB

if TYPE_CHECKING:
    from workspaces.sessions.models import Session


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def stored(self) -> "WorkspaceQuerySet":
        """Those whose files count: the trash too, and the folders of jobs' workers."""
        return self.filter(purged_at=None)

    def kept(self) -> "WorkspaceQuerySet":
        return self.filter(deleted_at=None, for_job=False)

    def in_trash(self) -> "WorkspaceQuerySet":
        """The folders of deleted jobs are among them."""
        return self.stored().filter(deleted_at__isnull=False).order_by("-deleted_at", "id")

    def visible_to(self, user: User) -> "WorkspaceQuerySet":
        return self.kept().filter(project__memberships__user=user)

    def in_trash_of(self, user: User, *, jobs: bool = False) -> "WorkspaceQuerySet":
        """The deleted workspaces of their projects; or with `jobs`, the folders of deleted jobs."""
        since = timezone.now() - timedelta(days=policy.trash_days)
        return self.in_trash().filter(deleted_at__gt=since, for_job=jobs, project__memberships__user=user)

    def total_bytes(self) -> int:
        return self.aggregate(total=models.Sum("disk_bytes", default=0))["total"]

    def with_sessions(self) -> "WorkspaceQuerySet":
        """Loads what `session` and `files_session` need, in one more query however many there are."""
        from workspaces.sessions.models import Session
        from workspaces.storage.models import Chore

        ended_last = [models.F("ended_at").desc(nulls_first=True), models.F("created_at").desc()]
        recent = (
            Session.objects.select_related("host", "user")
            .annotate(place=models.Window(RowNumber(), partition_by="workspace", order_by=ended_last))
            .filter(place__lte=3)  # live at most: one with a sandbox, and one of each kind queued
            .order_by("place")
        )
        copies = Chore.objects.filter(kind=Chore.Kind.COPY, workspace=models.OuterRef("pk"))
        loaded = self.select_related("machine_type", "project").prefetch_related(
            models.Prefetch("sessions", recent, to_attr="recent_sessions")
        )
        return loaded.annotate(copying=models.Exists(copies))


def _precedence(session: "Session") -> tuple[bool, bool, bool]:
    return session.has_ended, session.state == "stopping", session.is_live and session.files_only


class Workspace(models.Model):
    class Interface(models.TextChoices):
        LAB = "lab", "JupyterLab"
        NOTEBOOK = "notebook", "Jupyter Notebook"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.PROTECT, related_name="workspaces")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="workspaces")
    name = models.CharField(max_length=100)
    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)
    purged_at = models.DateTimeField(null=True)  # it left the trash for good
    for_job = models.BooleanField(default=False)  # only a worker's folder, which no list shows

    repository = models.CharField(max_length=1100, default="")
    ref = models.CharField(max_length=250, default="")
    link = models.CharField(max_length=1000, default="")  # a ref and a path, until a host tells them apart
    open_path = models.CharField(max_length=1000, default="")
    template = models.CharField(max_length=100, default="")
    image = models.ForeignKey(Image, models.PROTECT, related_name="workspaces")
    image_alias = models.CharField(max_length=255, default="")  # Graphcore's name, if that was given
    image_version = models.CharField(max_length=100, default="")
    newer_image = models.BooleanField(default=False)
    environment_epoch = models.PositiveIntegerField(default=0)
    machine_type = models.ForeignKey(MachineType, models.PROTECT, related_name="workspaces")
    requirements_file = models.CharField(max_length=500, default="")
    pip_packages = models.JSONField(default=list)
    interface = models.CharField(max_length=16, choices=Interface, default=Interface.LAB)
    time_limit_seconds = models.PositiveIntegerField()

    storage_pool = models.CharField(max_length=63, default="")  # blank while it has no files anywhere
    filled = models.BooleanField(default=False)
    copied = models.BooleanField(default=False)  # so it has files, though no session of its own made them
    copy_problem = models.TextField(default="")  # why it has none of its original's files
    commit = models.CharField(max_length=64, default="")
    disk_bytes = models.PositiveBigIntegerField(default=0)
    warnings = models.JSONField(default=list)

    # If release 0.1.0 made it, with one home for all members: who gets that, and whether others used it.
    common_home_owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"
    )
    common_home_shared = models.BooleanField(default=False)

    objects = WorkspaceQuerySet.as_manager()
    recent_sessions: "list[Session]"

    class Meta:
        ordering = ["-created_at", "id"]
        indexes = [
            models.Index(
                name="trash",
                fields=["deleted_at"],
                condition=models.Q(deleted_at__isnull=False, purged_at=None),
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def session(self) -> "Session | None":
        """The live session, or else the latest. One that waits for IPUs comes before one opened without."""
        return min(self.recent_sessions, key=_precedence, default=None)

    @property
    def files_session(self) -> "Session | None":
        return next(
            (session for session in self.recent_sessions if session.is_live and session.files_only), None
        )

    @property
    def removed_at(self) -> datetime | None:
        """When a deleted one leaves the trash."""
        return self.deleted_at and self.deleted_at + timedelta(days=policy.trash_days)

    @property
    def image_note(self) -> str:
        return self.image_alias and stand_in_note(self.image_alias, self.image_id)

    @property
    def storage_note(self) -> str:
        if len({self.storage_pool, self.project.storage_pool} - {""}) < 2:
            return ""
        return (
            "This workspace is in another storage pool than the project's /storage, so it has its own. "
            "An administrator can move the workspace."
        )

    @property
    def copy_note(self) -> str:
        return self.copy_problem and (
            f"It has only its original's recipe, and none of its files. {self.copy_problem}"
        )

    def home_of(self, user_id: int) -> protocol.Home:
        return protocol.Home(
            user=user_id,
            common_goes_to=self.common_home_owner_id or self.owner_id,
            common_was_shared=self.common_home_shared,
        )

    @property
    def source(self) -> protocol.Source:
        if self.repository:
            return protocol.Source(
                kind="folder" if is_folder(self.repository) else "git",
                location=self.repository,
                ref=self.ref,
                link=self.link,
                max_bytes=int(policy.max_repository_gib * GIB),
            )
        return (
            protocol.Source(kind="template", location=self.template) if self.template else protocol.Source()
        )
