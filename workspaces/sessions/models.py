"""One run of a workspace, the IPUs it holds, what it used, and its log."""

import uuid
from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.access.users import User
from workspaces.fleet.models import Host
from workspaces.projects.workspace_model import Workspace
from workspaces.wording import counted, overcommit_note, size


class State(models.TextChoices):
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    FAILED = "failed"


HAS_SANDBOX = [State.STARTING, State.RUNNING, State.STOPPING]
LIVE = [State.QUEUED, *HAS_SANDBOX]


class SessionQuerySet(models.QuerySet["Session"]):
    def visible_to(self, user: User) -> "SessionQuerySet":
        return self.filter(
            worker=None, workspace__deleted_at=None, workspace__project__memberships__user=user
        )

    def live(self) -> "SessionQuerySet":
        return self.filter(state__in=LIVE)

    def with_sandbox(self) -> "SessionQuerySet":
        return self.filter(state__in=HAS_SANDBOX)

    def waiting(self) -> "SessionQuerySet":
        return self.filter(state=State.QUEUED, host__isnull=True)

    def placed(self) -> "SessionQuerySet":
        """Those with a share of a host. A queued one has it while another sandbox is in its way."""
        return self.live().filter(host__isnull=False)


class Session(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="sessions")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="sessions")
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED, db_index=True)
    message = models.TextField(default="")
    end_reason = models.CharField(max_length=32, default="")
    shared = models.BooleanField(default=False)  # its starter lets the project's editors in

    # If it runs a job's command in place of Jupyter.
    worker = models.ForeignKey("Worker", models.PROTECT, null=True, related_name="sessions")
    output_offset = models.PositiveIntegerField(default=0)  # where in the log the set-up ends
    exit_code = models.PositiveSmallIntegerField(null=True)

    # What was asked for, copied so that editing a workspace or a machine type leaves it as it was.
    machine_type = models.CharField(max_length=40)
    ipu_count = models.PositiveSmallIntegerField()
    cores = models.FloatField()
    memory_bytes = models.PositiveBigIntegerField()
    files_only = models.BooleanField(default=False)
    time_limit_seconds = models.PositiveIntegerField()  # extensions included
    extended_seconds = models.PositiveIntegerField(default=0)

    # In the queue.
    queue_position = models.PositiveIntegerField(null=True)
    queue_rank = models.PositiveBigIntegerField(null=True)
    latest_start = models.DateTimeField(null=True)
    planned_host = models.CharField(max_length=63, default="")
    planned_first_ipu = models.PositiveSmallIntegerField(default=0)
    source_checked = models.BooleanField(default=False)
    checking_host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="+")
    waited = models.BooleanField(default=False)  # so its owner may have walked away
    turn_announced = models.BooleanField(default=False)
    # The host that gave it back. It is placed again once that host has forgotten it.
    leaving_host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="+")
    placements = models.PositiveSmallIntegerField(default=0)

    # On a host.
    host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="sessions")
    first_ipu = models.PositiveSmallIntegerField(default=0)
    ordered = models.BooleanField(default=False)  # the host may have heard of it
    unobservable = models.BooleanField(default=False)  # the host's runtime does not answer
    step = models.CharField(max_length=16, default="")
    log_length = models.PositiveIntegerField(default=0)
    out_of_memory_kills = models.PositiveIntegerField(default=0)
    sandbox = models.CharField(max_length=32, null=True, unique=True)
    address = models.CharField(max_length=253, default="")
    port = models.PositiveIntegerField(null=True)
    jupyter_token = models.CharField(max_length=128, default="")
    certificate = models.TextField(default="")  # that its Jupyter server must show; blank for plain HTTP

    created_at = models.DateTimeField(default=timezone.now)
    placed_at = models.DateTimeField(null=True)
    ready_at = models.DateTimeField(null=True)
    claimed_at = models.DateTimeField(null=True)
    deadline = models.DateTimeField(null=True)  # as the host confirmed it
    ended_at = models.DateTimeField(null=True, db_index=True)
    sampled_at = models.DateTimeField(null=True)

    objects = SessionQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["workspace"],
                condition=models.Q(state__in=HAS_SANDBOX),
                name="one_sandbox_per_workspace",
            ),
            models.UniqueConstraint(
                fields=["workspace", "files_only"],
                condition=models.Q(state=State.QUEUED),
                name="one_place_per_workspace",
            ),
            models.CheckConstraint(
                name="sandbox_has_a_host",
                condition=~models.Q(state__in=HAS_SANDBOX) | models.Q(host__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def is_live(self) -> bool:
        return self.state in LIVE

    @property
    def has_ended(self) -> bool:
        return not self.is_live

    def lets_in(self, user: User) -> bool:
        """Whether this editor of the project may enter. It has its starter's home folder."""
        return self.shared or self.user_id == user.pk

    @property
    def turn_offered(self) -> bool:
        """Its IPUs are ready, and it waits only for the workspace's other sandbox to go."""
        return self.state == State.QUEUED and self.host_id is not None

    @property
    def time_limit(self) -> timedelta:
        return timedelta(seconds=self.time_limit_seconds)

    @property
    def granted_until(self) -> datetime | None:
        """The deadline, counting an extension that the host has not confirmed but may have applied."""
        return self.ready_at + self.time_limit if self.ready_at else None

    @property
    def seconds_run(self) -> float:
        """Once it has ended."""
        return (
            max(0, (self.ended_at - self.ready_at).total_seconds()) if self.ended_at and self.ready_at else 0
        )

    @property
    def memory_limit_bytes(self) -> int:
        """What it booked, or what its host really has if that is less."""
        return self.host.usable.of_memory(self.memory_bytes) if self.host else self.memory_bytes

    @property
    def memory_notice(self) -> str:
        if not self.out_of_memory_kills:
            return ""
        host = self.host
        shared = overcommit_note(host.memory_bytes, host.usable.of_memory(host.memory_bytes)) if host else ""
        return (
            f"This session ran out of memory {counted(self.out_of_memory_kills, 'time')}, and a process was "
            f"ended. Its limit is {size(self.memory_limit_bytes)}: load less at once, or choose a larger "
            f"machine.{shared}"
        )

    def log_text(self, start: int = 0) -> str:
        chunks = self.log_chunks.filter(end__gt=start).order_by("end")
        return "".join(chunk.text[max(0, start - (chunk.end - len(chunk.text))) :] for chunk in chunks)


class IpuHold(models.Model):
    """The row whose uniqueness means that an IPU has one holder."""

    host = models.ForeignKey(Host, models.PROTECT, related_name="holds")
    ipu = models.PositiveSmallIntegerField()
    session = models.ForeignKey(Session, models.PROTECT, related_name="holds")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "ipu"], name="one_holder_per_ipu")]


class Sample(models.Model):
    """What a session was using at one moment."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="samples")
    at = models.DateTimeField(db_index=True)
    cpu_seconds = models.FloatField()  # since it began, so that any two samples give a true mean
    memory_bytes = models.PositiveBigIntegerField()
    disk_bytes = models.PositiveBigIntegerField()
    ipus_attached = models.PositiveSmallIntegerField()

    class Meta:
        ordering = ["at", "id"]


class LogChunk(models.Model):
    session = models.ForeignKey(Session, models.CASCADE, related_name="log_chunks")
    end = models.PositiveIntegerField()
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "end"], name="one_chunk_per_offset")]
