"""A deployment, its versions, and the count of its requests."""

import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.access import scopes
from workspaces.access.users import User
from workspaces.catalog.models import MachineType
from workspaces.policy import policy
from workspaces.projects.models import Project, Workspace
from workspaces.sessions.models import Session, State
from workspaces.storage.models import Volume


class DeploymentState(models.TextChoices):
    STARTING = "starting"
    READY = "ready"
    ASLEEP = "asleep"
    FAILED = "failed"


class DeploymentQuerySet(models.QuerySet["Deployment"]):
    def kept(self) -> "DeploymentQuerySet":
        """Select those that nobody has deleted, with or without their project."""
        return self.filter(deleted_at=None, project__deleted_at=None)

    def with_details(self) -> "DeploymentQuerySet":
        """Load what its state and its message need."""
        return self.select_related(
            "project",
            "owner",
            "current__session__queue_entry",
            "current__volume",
            "next__session__queue_entry",
        )

    def visible_to(self, user: User) -> "DeploymentQuerySet":
        return self.kept().filter(scopes.sees(user)).with_details()


class Deployment(models.Model):
    """An address and a key, which lead to one version at a time."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.PROTECT, related_name="deployments")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="deployments")
    name = models.CharField(max_length=100)
    model_name = models.CharField(max_length=100)  # its first name, which TensorFlow's callers go on using
    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    key_digest = models.CharField(max_length=64, null=True, unique=True)
    key_hint = models.CharField(max_length=8, default="")  # its last characters
    key_made_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")

    current = models.OneToOneField(
        "Version", models.PROTECT, null=True, related_name="+"
    )  # gets the requests
    next = models.OneToOneField("Version", models.PROTECT, null=True, related_name="+")  # once it is ready
    update_problem = models.TextField(default="")  # why the last one did not take over
    awake = models.BooleanField(default=True)  # so its current version should have a session
    idle_seconds = models.PositiveIntegerField(null=True)

    objects = DeploymentQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "id"]

    def __str__(self) -> str:
        return self.name

    @property
    def version(self) -> "Version":
        """The current version, which it lacks only while it is being created."""
        assert self.current
        return self.current

    @property
    def state(self) -> DeploymentState:
        if self.version.is_serving:
            return DeploymentState.READY
        if self.next or (self.awake and not self.version.has_failed):
            return DeploymentState.STARTING
        return DeploymentState.FAILED if self.version.has_failed else DeploymentState.ASLEEP

    @property
    def message(self) -> str:
        """Why it waits, sleeps or has failed, and how an update is going."""
        update = (
            f"Version {self.next.number} is on its way. {self.next.progress}"
            if self.next
            else self.update_problem
        )
        no_key = "" if self.key_digest else "It has no key, as the person who made the last one has left."
        return " ".join(filter(None, [self.version.progress, update, no_key]))

    @property
    def sleeps_after_seconds(self) -> int | None:
        """Its own idle time, within the operator's limit. None is never."""
        return min(filter(None, [self.idle_seconds, policy.idle_limit_seconds]), default=None)

    @property
    def sessions(self) -> models.QuerySet[Session]:
        """The sessions of all its versions, the latest first."""
        return Session.objects.filter(volume__version__deployment=self)


class Version(models.Model):
    """A snapshot of files and packages, and the server that runs on it."""

    deployment = models.ForeignKey(Deployment, models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    volume = models.OneToOneField(Volume, models.PROTECT, related_name="version")
    source = models.CharField(max_length=200)  # the name of the workspace or the run that it was copied from
    workspace = models.ForeignKey(Workspace, models.PROTECT, null=True, related_name="+")  # if it was one
    server = models.CharField(max_length=16)
    path = models.CharField(max_length=500)
    command = models.TextField()
    machine_type = models.ForeignKey(MachineType, models.PROTECT, related_name="+")
    image_alias = models.CharField(max_length=255)
    created_at = models.DateTimeField(default=timezone.now)

    session = models.OneToOneField(Session, models.PROTECT, null=True, related_name="+")  # until it stops
    note = models.TextField(default="")  # why it has no session
    has_served = models.BooleanField(default=False)
    has_failed = models.BooleanField(default=False)  # so only a person starts it again
    failures = models.PositiveSmallIntegerField(default=0)  # in a row
    not_before = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(default=timezone.now)  # when a gateway last had a request for it
    replaced_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-number"]
        constraints = [
            models.UniqueConstraint(fields=["deployment", "number"], name="one_version_per_number")
        ]

    @property
    def is_serving(self) -> bool:
        return self.session is not None and self.session.state == State.RUNNING

    @property
    def progress(self) -> str:
        """What it is waiting for, or why it has no session. It is blank while it serves."""
        if self.session is None:
            return self.note
        if self.is_serving:
            return ""
        return self.session.message or "Its server is starting."


class Traffic(models.Model):
    """The requests that a deployment answered in one minute."""

    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="traffic", db_index=False)
    minute = models.DateTimeField(db_index=True)
    requests = models.PositiveBigIntegerField(default=0)
    errors = models.PositiveBigIntegerField(default=0)  # of those
    seconds = models.FloatField(default=0)  # that they took, together
    slowest_seconds = models.FloatField(default=0)

    class Meta:
        ordering = ["minute"]
        constraints = [models.UniqueConstraint(fields=["deployment", "minute"], name="one_count_per_minute")]

    @property
    def mean_seconds(self) -> float:
        return self.seconds / self.requests if self.requests else 0
