"""A job, and its workers. Each run of a worker is a session."""

import uuid
from functools import cached_property

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.access import scopes
from workspaces.access.users import User
from workspaces.fleet.models import Host
from workspaces.projects.models import Project
from workspaces.recipes.jobs.plan import Plan
from workspaces.sessions.models import Session
from workspaces.storage.models import Volume
from workspaces.wording import counted


class Status(models.TextChoices):
    PENDING = "Pending"
    RUNNING = "Running"
    COMPLETED = "Completed"
    FAILED = "Failed"


UNFINISHED = [Status.PENDING, Status.RUNNING]


class JobQuerySet(models.QuerySet["Job"]):
    def kept(self) -> "JobQuerySet":
        return self.filter(deleted_at__isnull=True)

    def visible_to(self, user: User) -> "JobQuerySet":
        """Select the jobs of this person's projects, with their workers loaded."""
        mine = self.kept().filter(scopes.sees(user))
        return mine.select_related("project", "owner").prefetch_related(
            "workers__session__host", "workers__session__queue_entry", "workers__volume"
        )


class Job(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.PROTECT, related_name="jobs")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="jobs")
    name = models.CharField(max_length=63)
    of_participant = models.BooleanField(default=False)  # so others in the project may use the same name
    recipe = models.JSONField()
    # Of a sweep: the files and packages that each worker gets a copy of. No session runs on it.
    snapshot = models.OneToOneField(Volume, models.PROTECT, null=True, related_name="snapshot_of")
    # What its first worker began with.
    commit = models.CharField(max_length=64, default="")
    has_changes = models.BooleanField(default=False)  # that were not committed
    image_version = models.CharField(max_length=100, default="")
    packages = models.JSONField(default=list)
    through_kubectl = models.BooleanField(default=False, db_index=True)
    warnings = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["project", "name"],
                condition=models.Q(deleted_at__isnull=True, of_participant=False),
                name="job_name",
            ),
            models.UniqueConstraint(
                fields=["project", "owner", "name"],
                condition=models.Q(deleted_at__isnull=True, of_participant=True),
                name="participants_job_name",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate(self.recipe)

    @property
    def is_sweep(self) -> bool:
        return self.snapshot_id is not None

    @property
    def usable_cores(self) -> float:
        """The cores of each worker, or the largest machine's if that has fewer."""
        return Host.objects.most_usable().of_cores(self.plan.cores)

    @property
    def status(self) -> Status:
        """The status of the whole. Instances are independent, so one that fails lets the rest finish."""
        statuses = {worker.status for worker in self.wanted_workers}
        order = (Status.RUNNING, Status.PENDING, Status.FAILED)
        return next((status for status in order if status in statuses), Status.COMPLETED)

    @property
    def has_ended(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def wanted_workers(self) -> "list[Worker]":
        """Its workers, but for those that it was scaled down by."""
        return [worker for worker in self.workers.all() if worker.number < self.desired]

    @property
    def present_workers(self) -> "list[Worker]":
        return [worker for worker in self.workers.all() if not worker.removed_at]

    @property
    def current(self) -> int:
        return sum(worker.status == Status.RUNNING for worker in self.workers.all())

    @property
    def desired(self) -> int:
        return self.plan.instances

    @property
    def last_message(self) -> str:
        if self.status == Status.COMPLETED:
            return "All instances done"
        if self.status == Status.RUNNING:
            if self.current == self.desired:
                return "All instances running"
            return f"{self.current} of {self.desired} running"
        if self.is_sweep and self.status == Status.FAILED:
            failed = sum(worker.status == Status.FAILED for worker in self.workers.all())
            return f"{failed} of {counted(self.desired, 'run')} failed. {self._deciding_worker.last_message}"
        worker = self._deciding_worker
        return worker.last_message if self.desired == 1 else f"{worker.name}: {worker.last_message}"

    @property
    def exit_code(self) -> int | None:
        """The exit code of its first worker to fail, or 1 if that has none; None until it has ended."""
        if self.status == Status.FAILED:
            return self._deciding_worker.exit_code or 1
        return 0 if self.has_ended else None

    @property
    def _deciding_worker(self) -> "Worker":
        return next(worker for worker in self.wanted_workers if worker.status == self.status)


class Worker(models.Model):
    job = models.ForeignKey(Job, models.PROTECT, related_name="workers")
    number = models.PositiveSmallIntegerField()
    volume = models.OneToOneField(Volume, models.PROTECT, related_name="worker")
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING, db_index=True)
    message = models.TextField(default="Waiting for a place.")
    restarts = models.PositiveIntegerField(default=0)
    exit_code = models.PositiveSmallIntegerField(null=True)
    outputs = models.JSONField(default=list)
    metrics = models.JSONField(default=dict)  # the last value of each; null if that was not finite
    bad_metric_lines = models.PositiveBigIntegerField(default=0)

    session = models.OneToOneField(Session, models.PROTECT, null=True, related_name="+")  # until it ends
    seconds_used = models.FloatField(default=0)  # by the sessions that have ended
    not_before = models.DateTimeField(default=timezone.now)
    deleting = models.BooleanField(default=False)  # it is removed when its session ends, unless it restarts
    ended_at = models.DateTimeField(null=True)
    removed_at = models.DateTimeField(null=True)  # its log and its outputs stay with the job

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="one_worker_per_number")]

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return self.job.plan.name_of(self.job.name, self.number)

    @property
    def parameters(self) -> dict[str, object]:
        return grid.parameters(self.number) if (grid := self.job.plan.grid) else {}

    @property
    def warnings(self) -> list[str]:
        """Sentences about its set-up and its metrics."""
        if not self.bad_metric_lines:
            return self.volume.warnings
        lines = counted(self.bad_metric_lines, "line")
        return [*self.volume.warnings, f"Skipped {lines} of metrics.jsonl: each must be one JSON object."]

    @property
    def last_message(self) -> str:
        if session := self.session:
            return session.message or f"{session.get_state_display()} on {session.host}."
        return self.message


class Curve(models.Model):
    """The course of one of a worker's metrics, as pairs of a step and a value."""

    worker = models.ForeignKey(Worker, models.CASCADE, related_name="curves", db_index=False)
    name = models.CharField(max_length=100)
    points = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["worker", "name"], name="one_curve_per_name")]
