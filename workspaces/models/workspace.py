"""A workspace: a recipe, and where its files are."""

import uuid
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models
from django.db.models.functions import RowNumber
from django.utils import timezone

from workspaces import protocol
from workspaces.models.catalog import Image, MachineType
from workspaces.models.people import User
from workspaces.models.project import Project
from workspaces.recipes.repository import is_folder

if TYPE_CHECKING:
    from workspaces.models.session import Session


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def kept(self) -> "WorkspaceQuerySet":
        return self.filter(deleted_at__isnull=True)

    def visible_to(self, user: User) -> "WorkspaceQuerySet":
        return self.kept().filter(project__memberships__user=user)

    def with_sessions(self) -> "WorkspaceQuerySet":
        """Loads what `session` and `files_session` need, in one more query however many there are."""
        from workspaces.models.session import Session

        ended_last = [models.F("ended_at").desc(nulls_first=True), models.F("created_at").desc()]
        recent = (
            Session.objects.select_related("host")
            .annotate(place=models.Window(RowNumber(), partition_by="workspace", order_by=ended_last))
            .filter(place__lte=3)  # live at most: one with a sandbox, and one of each kind queued
            .order_by("place")
        )
        return self.select_related("machine_type", "project").prefetch_related(
            models.Prefetch("sessions", recent, to_attr="recent_sessions")
        )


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

    repository = models.CharField(max_length=1100, default="")
    ref = models.CharField(max_length=250, default="")
    template = models.CharField(max_length=100, default="")
    image = models.ForeignKey(Image, models.PROTECT, related_name="workspaces")
    machine_type = models.ForeignKey(MachineType, models.PROTECT, related_name="workspaces")
    requirements_file = models.CharField(max_length=500, default="")
    pip_packages = models.JSONField(default=list)
    interface = models.CharField(max_length=16, choices=Interface, default=Interface.LAB)
    time_limit_seconds = models.PositiveIntegerField()

    storage_pool = models.CharField(max_length=63, default="")  # blank while it has no files anywhere
    filled = models.BooleanField(default=False)
    commit = models.CharField(max_length=64, default="")
    disk_bytes = models.PositiveBigIntegerField(default=0)
    warnings = models.JSONField(default=list)

    objects = WorkspaceQuerySet.as_manager()
    recent_sessions: "list[Session]"

    class Meta:
        ordering = ["-created_at", "id"]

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
    def source(self) -> protocol.Source:
        if self.repository:
            return protocol.Source(
                kind="folder" if is_folder(self.repository) else "git", location=self.repository, ref=self.ref
            )
        return (
            protocol.Source(kind="template", location=self.template) if self.template else protocol.Source()
        )
