"""The installation and its hosts."""

import secrets
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from workspaces.policy import policy
from workspaces.scheduling import HostCapacity

SWEEP_OUTAGE = timedelta(seconds=15)


def _new_label() -> str:
    return secrets.token_hex(6)


class Installation(models.Model):
    """One row. Its label marks this installation's containers on a Docker that others may share."""

    label = models.CharField(max_length=12, default=_new_label)
    swept_at = models.DateTimeField(null=True)
    sweeping_since = models.DateTimeField(null=True)

    @classmethod
    def current(cls) -> "Installation":
        return cls.objects.get_or_create(pk=1)[0]

    @classmethod
    def relabel(cls) -> None:
        """Make a copy distinct from its original, or each would remove the other's sandboxes."""
        cls.objects.update(label=_new_label())

    def is_being_swept(self, now: datetime) -> bool:
        """Say whether a worker has run the sweep lately."""
        return self.swept_at is not None and now - self.swept_at <= SWEEP_OUTAGE


@dataclass(frozen=True)
class Usable:
    """What a machine can really give its sessions, if that is known. More than that may be booked."""

    cores: int | None = None
    memory_bytes: int | None = None

    def of_cores(self, booked: float) -> float:
        return min(booked, self.cores or booked)

    def of_memory(self, booked_bytes: int) -> int:
        return min(booked_bytes, self.memory_bytes or booked_bytes)


class HostQuerySet(models.QuerySet["Host"]):
    def in_fleet(self) -> "HostQuerySet":
        return self.exclude(mode=Host.Mode.REMOVED)

    def joined(self) -> "HostQuerySet":
        """Select those in the fleet whose agent has reported at least once."""
        return self.in_fleet().filter(seen_at__isnull=False)

    def most_usable(self) -> Usable:
        """Find the most that one session can really have, on any host."""
        most = self.joined().aggregate(
            cores=models.Max("usable_cores"), memory=models.Max("usable_memory_bytes")
        )
        return Usable(most["cores"], most["memory"])

    def with_ipus_held(self) -> "HostQuerySet":
        return self.prefetch_related("holds")


class Host(models.Model):
    class Mode(models.TextChoices):
        ACTIVE = "active"
        CORDONED = "cordoned"
        DRAINING = "draining"
        REMOVED = "removed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=63)
    token_digest = models.CharField(max_length=64, null=True, unique=True)
    mode = models.CharField(max_length=16, choices=Mode, default=Mode.ACTIVE)
    created_at = models.DateTimeField(default=timezone.now)

    # As its agent last reported.
    seen_at = models.DateTimeField(null=True)
    clock_skew_seconds = models.FloatField(default=0)
    ipus = models.PositiveSmallIntegerField(default=0)
    simulated = models.BooleanField(default=True)
    cores = models.FloatField(default=0)
    memory_bytes = models.PositiveBigIntegerField(default=0)
    usable_cores = models.PositiveIntegerField(null=True)
    usable_memory_bytes = models.PositiveBigIntegerField(null=True)
    storage_pool = models.CharField(max_length=63, default="")
    isolation = models.CharField(max_length=24, default="")
    ready = models.BooleanField(default=False)
    disk_full = models.BooleanField(default=False)
    disk_bytes = models.PositiveBigIntegerField(null=True)  # of its storage pool's disk
    disk_free_bytes = models.PositiveBigIntegerField(null=True)
    faulty_ipus = models.JSONField(default=list)
    notices = models.JSONField(default=list)

    objects = HostQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=~models.Q(mode="removed"), name="host_name")
        ]

    def __str__(self) -> str:
        return self.name

    def is_silent(self, now: datetime) -> bool:
        return self.seen_at is None or now - self.seen_at > timedelta(seconds=policy.host_silence_seconds)

    def state_at(self, now: datetime) -> str:
        """Give `ready`, or why it takes no new session."""
        if self.mode == Host.Mode.REMOVED:
            return self.mode
        if self.seen_at is None:
            return "pending"
        if self.is_silent(now):
            return "offline"
        if self.mode != Host.Mode.ACTIVE:
            return self.mode
        return "ready" if self.ready else "preparing"

    @property
    def state(self) -> str:
        return self.state_at(timezone.now())

    @property
    def ipus_free(self) -> int:
        return len(set(range(self.ipus)) - {hold.ipu for hold in self.holds.all()} - set(self.faulty_ipus))

    @property
    def usable(self) -> Usable:
        return Usable(self.usable_cores, self.usable_memory_bytes)

    @property
    def only_administrators(self) -> bool:
        """Whether it runs only their sessions, because a session there can read everybody's files."""
        return self.isolation == "none" and policy.unisolated_sessions == "administrators"

    @property
    def runs_teams(self) -> bool:
        """Whether its sandboxes have networks of their own, as a job's several workers need."""
        return self.isolation not in ("none", "bubblewrap")

    def capacity(self, now: datetime) -> HostCapacity:
        """Describe it for the scheduler."""
        state = self.state_at(now)
        return HostCapacity(
            name=self.name,
            ipus=self.ipus,
            cores=self.cores,
            memory_bytes=self.memory_bytes,
            storage_pool=self.storage_pool,
            faulty_ipus=frozenset(self.faulty_ipus),
            unavailable="" if state == "ready" else state,
            only_administrators=self.only_administrators,
            runs_teams=self.runs_teams,
        )
