"""Projects, and their members, secrets, variables and workspaces."""

import uuid
from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models.functions import RowNumber
from django.utils import timezone

from workspaces.access import scopes
from workspaces.access.sealing import unseal
from workspaces.access.users import User
from workspaces.policy import policy
from workspaces.recipes.images import name_in_recipes, stand_in_note
from workspaces.sessions.kinds import Kind
from workspaces.sessions.models import Session, State
from workspaces.storage.models import StorageTask, Volume, VolumeQuerySet


class Role(models.TextChoices):
    PARTICIPANT = "participant"  # who sees and controls only their own work
    VIEWER = "viewer"
    EDITOR = "editor"
    OWNER = "owner"

    @property
    def and_above(self) -> "list[Role]":
        return list(Role)[list(Role).index(self) :]


WORKING_ROLES = (Role.PARTICIPANT, Role.EDITOR, Role.OWNER)  # that may make workspaces and jobs


class ProjectQuerySet(models.QuerySet["Project"]):
    def kept(self) -> "ProjectQuerySet":
        return self.filter(deleted_at=None)

    def called(self, id_or_name: str) -> "ProjectQuerySet":
        try:
            return self.filter(models.Q(name=id_or_name) | models.Q(pk=uuid.UUID(id_or_name)))
        except ValueError:
            return self.filter(name=id_or_name)

    def visible_to(self, user: User) -> "ProjectQuerySet":
        """Select the person's projects, each with their `role` in it."""
        return self.filter(scopes.member_of(user)).annotate(role=models.F("memberships__role"))

    def open_to(self, user: User) -> "ProjectQuerySet":
        """Select the projects in which the person may make workspaces and jobs."""
        return self.filter(scopes.member_of(user), memberships__role__in=WORKING_ROLES)

    def owned_by(self, user: User) -> "ProjectQuerySet":
        """Select those that the person is an owner of, also in the trash."""
        return self.filter(memberships__user=user, memberships__role=Role.OWNER)

    def in_trash_of(self, user: User) -> "ProjectQuerySet":
        """Select the deleted projects that this person can restore. A token for one project reaches none."""
        since = timezone.now() - timedelta(days=policy.trash_days)
        return self.none() if scopes.only_project(user) else self.owned_by(user).filter(deleted_at__gt=since)


class Project(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=150)
    personal_for = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="personal_project"
    )
    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)
    purged_at = models.DateTimeField(null=True)  # it left the trash for good

    # Of its /storage. The pool is blank until something has been put there.
    storage_pool = models.CharField(max_length=63, default="")
    disk_bytes = models.PositiveBigIntegerField(default=0)  # in all pools
    readings = models.JSONField(default=dict)  # the latest `ProjectReading` in each pool

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.name

    @property
    def removed_at(self) -> datetime | None:
        """When a deleted one leaves the trash."""
        return self.deleted_at + timedelta(days=policy.trash_days) if self.deleted_at else None

    def bytes_in(self, pool: str) -> int:
        """Give the size of its /storage in one pool."""
        return self.readings.get(pool, {}).get("disk_bytes", 0)


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role, default=Role.OWNER)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_membership")]


class Variable(models.Model):
    """A variable of the project's sessions that every member may read."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="variables")
    name = models.CharField(max_length=100)
    value = models.TextField()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_variable_per_name")]


class Secret(models.Model):
    """A variable that is never shown: a project's, or with no project a person's own.

    With `git_url`, Git also signs in there with it.
    """

    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="secrets")
    name = models.CharField(max_length=100)
    sealed = models.TextField()
    git_url = models.CharField(max_length=1100, default="")
    # Whose own it is. In a project, they pasted it inside an address, and so never chose to share it.
    only_for = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    for_participants = models.BooleanField(default=False)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="one_secret_per_name"),
            models.UniqueConstraint(
                fields=["only_for", "name"], condition=models.Q(project=None), name="one_own_secret_per_name"
            ),
        ]

    @property
    def is_readable(self) -> bool:
        return unseal(self.sealed) is not None


class GitKey(models.Model):
    """An SSH key that Podbay made for Git: a person's own, or a project's deploy key."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    project = models.OneToOneField(Project, models.CASCADE, null=True, related_name="+")
    public_key = models.TextField()
    sealed = models.TextField()  # the private key
    known_hosts = models.TextField(default="")  # the servers that it is for, as in OpenSSH's file
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="git_key_has_one_owner", condition=models.Q(user=None) ^ models.Q(project=None)
            )
        ]

    @property
    def private_key(self) -> str:
        """It is blank if Podbay's secret key has changed since."""
        return (unseal(self.sealed) or {}).get("key", "")

    @property
    def is_readable(self) -> bool:
        return bool(self.private_key)


class Consent(models.Model):
    """Whether a person's own secrets enter a volume. With no such row, only its owner's do."""

    volume = models.ForeignKey(Volume, models.CASCADE, related_name="consents")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    given = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["volume", "user"], name="one_consent")]


class WorkspaceQuerySet(VolumeQuerySet["Workspace"]):
    def visible_to(self, user: User) -> "WorkspaceQuerySet":
        return self.kept().filter(scopes.sees(user))

    def with_sessions(self) -> "WorkspaceQuerySet":
        """Load what `session` and `files_session` need, in one more query however many there are."""
        ended_last = [models.F("ended_at").desc(nulls_first=True), models.F("created_at").desc()]
        recent = (
            Session.objects.with_details()
            .annotate(place=models.Window(RowNumber(), partition_by="volume", order_by=ended_last))
            .filter(place__lte=3)  # live at most: one with a sandbox, and one of each kind queued
            .order_by("place")
        )
        copies = StorageTask.objects.filter(kind=StorageTask.Kind.COPY, volume=models.OuterRef("pk"))
        loaded = self.select_related("machine_type", "project", "owner").prefetch_related(
            models.Prefetch("sessions", recent, to_attr="recent_sessions")  # type: ignore[no-redef]
        )
        return loaded.annotate(copying=models.Exists(copies))


class Workspace(Volume):
    """A volume that people open in Jupyter, with what its sessions ask for by default."""

    class Interface(models.TextChoices):
        LAB = "lab", "JupyterLab"
        NOTEBOOK = "notebook", "Jupyter Notebook"

    machine_type = models.ForeignKey("MachineType", models.PROTECT, related_name="workspaces")
    time_limit_seconds = models.PositiveIntegerField()
    interface = models.CharField(max_length=16, choices=Interface, default=Interface.LAB)
    image_alias = models.CharField(max_length=255, default="")  # Graphcore's name, if that was given

    recent_sessions: list[Session]  # loaded by `with_sessions`

    objects = WorkspaceQuerySet.as_manager()  # type: ignore[assignment, misc]

    @property
    def session(self) -> Session | None:
        """The live session, or else the latest. One that waits for IPUs comes before one opened without."""
        return min(self.recent_sessions, key=_precedence, default=None)

    @property
    def files_session(self) -> Session | None:
        """The live session without IPUs, if there is one."""
        live = (session for session in self.recent_sessions if session.is_live)
        return next((session for session in live if session.kind == Kind.FILES), None)

    @property
    def image_note(self) -> str:
        return stand_in_note(self.image_alias, self.image_id) if self.image_alias else ""

    @property
    def recipe_image(self) -> str:
        """The image's name as a form, a launch link or the API gives it."""
        return name_in_recipes(self.image_id, self.image_alias)

    @property
    def storage_note(self) -> str:
        own_pool, projects_pool = self.storage_pool, self.project.storage_pool
        if not own_pool or not projects_pool or own_pool == projects_pool:
            return ""
        return (
            "This workspace is in another storage pool than the project's /storage, so it has its own. "
            "An administrator can move the workspace."
        )

    @property
    def copy_note(self) -> str:
        if not self.copy_problem:
            return ""
        return f"It has only its original's recipe, and none of its files. {self.copy_problem}"


def _precedence(session: Session) -> tuple[bool, bool, bool]:
    return session.has_ended, session.state == State.STOPPING, session.is_live and session.kind == Kind.FILES
