"""A session, and the rows that it has for part of its life: in the queue, on a host, and while it serves."""

import uuid
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.access import scopes
from workspaces.access.users import User
from workspaces.fleet.models import Host
from workspaces.sessions import kinds
from workspaces.sessions.kinds import RULES, Kind, Rules
from workspaces.storage.models import Volume
from workspaces.wording import counted, overcommit_note, size

if TYPE_CHECKING:
    from workspaces.projects.models import Workspace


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
        """Select the sessions of the workspaces that this person can see."""
        return self.filter(
            scopes.sees(user, "volume__"), volume__kind=Volume.Kind.WORKSPACE, volume__deleted_at=None
        )

    def live(self) -> "SessionQuerySet":
        return self.filter(state__in=LIVE)

    def active(self) -> "SessionQuerySet":
        """Select the live ones that are not on their way out."""
        return self.filter(state__in=[State.QUEUED, State.STARTING, State.RUNNING])

    def with_sandbox(self) -> "SessionQuerySet":
        return self.filter(state__in=HAS_SANDBOX)

    def waiting(self) -> "SessionQuerySet":
        """Select those with a `QueueEntry`."""
        return self.filter(state=State.QUEUED, host__isnull=True)

    def placed(self) -> "SessionQuerySet":
        """Select those with an `Allocation`."""
        return self.live().filter(host__isnull=False)

    def offered(self) -> "SessionQuerySet":
        """Select those that have their IPUs, and wait only for their volume's other sandbox to go."""
        return self.filter(state=State.QUEUED, host__isnull=False)

    def with_details(self) -> "SessionQuerySet":
        """Load what a page or the API shows of each."""
        return self.select_related("host", "user", "queue_entry")

    def project_ids(self) -> set[uuid.UUID]:
        return set(self.order_by().values_list("volume__project", flat=True))


class Session(models.Model):
    """One run of Jupyter or of a command on a volume, in a sandbox on a host, with a deadline."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.NOTEBOOK)
    volume = models.ForeignKey(Volume, models.PROTECT, related_name="sessions")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="sessions")
    worker = models.ForeignKey("Worker", models.PROTECT, null=True, related_name="sessions")
    shared = models.BooleanField(default=False)  # its starter lets the project's editors in

    # What was asked for, copied so that editing a workspace or a machine type leaves it as it was.
    machine_type = models.CharField(max_length=40)  # only to be shown, unless it is a notebook
    ipu_count = models.PositiveSmallIntegerField()
    cores = models.FloatField()
    memory_bytes = models.PositiveBigIntegerField()
    asked_seconds = models.PositiveIntegerField()
    time_limit_seconds = models.PositiveIntegerField()  # as it has been extended or shortened since

    # How it has gone.
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED, db_index=True)
    message = models.TextField(default="")
    waited = models.BooleanField(default=False)  # so its owner may have walked away
    turn_announced = models.BooleanField(default=False)
    placements = models.PositiveSmallIntegerField(default=0)
    host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="sessions")
    sandbox = models.CharField(max_length=32, null=True, unique=True)  # names it in the gateway's addresses
    step = models.CharField(max_length=16, default="")
    log_length = models.PositiveIntegerField(default=0)
    output_offset = models.PositiveIntegerField(default=0)  # where in the log a command's output begins
    out_of_memory_kills = models.PositiveIntegerField(default=0)
    exit_code = models.PositiveSmallIntegerField(null=True)
    end_reason = models.CharField(max_length=32, default="")

    created_at = models.DateTimeField(default=timezone.now)
    placed_at = models.DateTimeField(null=True)
    ready_at = models.DateTimeField(null=True)
    claimed_at = models.DateTimeField(null=True)
    ssh_at = models.DateTimeField(null=True)  # its first SSH connection; after its end, the last attempt
    deadline = models.DateTimeField(null=True)  # as the host confirmed it
    ended_at = models.DateTimeField(null=True, db_index=True)
    rolled_up = models.BooleanField(default=False)  # it has ended, and the totals count it

    objects = SessionQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "id"]
        indexes = [
            models.Index(name="sessions_by_user_and_end", fields=["user", "ended_at"]),
            models.Index(
                name="sessions_to_roll_up", fields=["ended_at"], condition=models.Q(rolled_up=False)
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["volume"], condition=models.Q(state__in=HAS_SANDBOX), name="one_sandbox_per_volume"
            ),
            models.UniqueConstraint(
                fields=["volume", "kind"], condition=models.Q(state=State.QUEUED), name="one_place_per_volume"
            ),
            models.CheckConstraint(
                name="sandbox_has_a_host",
                condition=~models.Q(state__in=HAS_SANDBOX) | models.Q(host__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def rules(self) -> Rules:
        return RULES[Kind(self.kind)]

    @property
    def workspace(self) -> "Workspace":
        """The workspace that it runs. A job's or a deployment's session has none."""
        return self.volume.workspace

    @property
    def is_live(self) -> bool:
        return self.state in LIVE

    @property
    def has_ended(self) -> bool:
        return not self.is_live

    @property
    def is_waiting(self) -> bool:
        return self.state == State.QUEUED and self.host_id is None

    @property
    def turn_offered(self) -> bool:
        """Whether its IPUs are ready, and it waits only for its volume's other sandbox to go."""
        return self.state == State.QUEUED and self.host_id is not None

    @property
    def is_ordered(self) -> bool:
        """Whether a host may have heard of it, so that only that host can say that its sandbox has gone."""
        return self.state in HAS_SANDBOX and self.allocation.ordered

    @property
    def queue_position(self) -> int | None:
        if self.turn_offered:
            return 1
        return self.queue_entry.position if self.is_waiting else None

    @property
    def latest_start(self) -> datetime | None:
        return self.queue_entry.latest_start if self.is_waiting else None

    @property
    def time_limit(self) -> timedelta:
        return timedelta(seconds=self.time_limit_seconds)

    @property
    def granted_until(self) -> datetime | None:
        """The deadline, counting an extension that the host has not confirmed but may have applied."""
        return self.ready_at + self.time_limit if self.ready_at else None

    @property
    def seconds_run(self) -> float:
        """The time from ready to ended, or 0 until it has been both."""
        if not self.ready_at or not self.ended_at:
            return 0
        return max(0, (self.ended_at - self.ready_at).total_seconds())

    @property
    def memory_limit_bytes(self) -> int:
        """The memory that it booked, or what its host really has if that is less."""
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

    def endpoint(self, name: str) -> "Endpoint | None":
        """Find one of its servers. It has them from when it is ready until it has ended."""
        return next((each for each in self.endpoints.all() if each.name == name), None)

    def log_text(self, start: int = 0, end: int | None = None) -> str:
        """Read its log from the character at `start`, up to an `end` that was once its length."""
        chunks = self.log_chunks.filter(end__gt=start).order_by("end")
        if end is not None:
            chunks = chunks.filter(end__lte=end)
        return "".join(chunk.text[max(0, start - chunk.start) :] for chunk in chunks)


class QueueEntry(models.Model):
    """A session's place in the queue, until it is given a share of a host."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="queue_entry")

    # From the last plan.
    position = models.PositiveIntegerField(null=True)
    rank = models.PositiveBigIntegerField(null=True)  # among those whose place is firm
    latest_start = models.DateTimeField(null=True)
    planned_host = models.CharField(max_length=63, default="")
    planned_first_ipu = models.PositiveSmallIntegerField(default=0)

    # A host checks the repository's address meanwhile.
    source_checked = models.BooleanField(default=False, db_index=True)
    checking_host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="+")

    # The host that gave the session back. It is placed again once that host has forgotten it.
    leaving_host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="+")


class Allocation(models.Model):
    """A session's share of a host, until its sandbox is known not to exist."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="allocation")
    host = models.ForeignKey(Host, models.PROTECT, related_name="allocations")
    first_ipu = models.PositiveSmallIntegerField()
    ordered = models.BooleanField(default=False)  # the host may have heard of it
    unobservable = models.BooleanField(default=False)  # the host's runtime does not answer
    ipus_attached = models.PositiveSmallIntegerField(default=0)  # of those that it holds, to a program
    ipus_used_at = models.DateTimeField(null=True)  # when that last changed


class Endpoint(models.Model):
    """Where the gateway finds one of a running session's servers."""

    JUPYTER, SERVER = kinds.JUPYTER, kinds.SERVER

    session = models.ForeignKey(Session, models.CASCADE, related_name="endpoints")
    name = models.CharField(max_length=16)
    address = models.CharField(max_length=253)
    port = models.PositiveIntegerField()
    token = models.CharField(max_length=128)
    certificate = models.TextField(default="")  # that the server must show; blank for plain HTTP

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "name"], name="one_endpoint_per_name")]


class Placement(models.Model):
    """One row, which is the placement lock. Its version tells a planner whether its snapshot still holds."""

    version = models.PositiveBigIntegerField(default=0)

    @classmethod
    def current(cls) -> "Placement":
        return cls.objects.get_or_create(pk=1)[0]


class IpuHold(models.Model):
    """The row whose uniqueness means that an IPU has one holder."""

    host = models.ForeignKey(Host, models.PROTECT, related_name="holds")
    ipu = models.PositiveSmallIntegerField()
    session = models.ForeignKey(Session, models.PROTECT, related_name="holds")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "ipu"], name="one_holder_per_ipu")]


class Sample(models.Model):
    """What a session was using at one moment."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="samples", db_index=False)
    at = models.DateTimeField(db_index=True)
    cpu_seconds = models.FloatField()  # since it began, so that any two samples give a true mean
    memory_bytes = models.PositiveBigIntegerField()
    disk_bytes = models.PositiveBigIntegerField()
    ipus_attached = models.PositiveSmallIntegerField()

    class Meta:
        ordering = ["at", "id"]
        indexes = [models.Index(name="samples_by_session", fields=["session", "at"])]


class LogChunk(models.Model):
    session = models.ForeignKey(Session, models.CASCADE, related_name="log_chunks")
    end = models.PositiveIntegerField()
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "end"], name="one_chunk_per_offset")]

    @property
    def start(self) -> int:
        return self.end - len(self.text)
