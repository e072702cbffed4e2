"""Reservations and maintenance. The scheduler knows both as windows."""

import uuid
from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.access import scopes
from workspaces.access.users import User
from workspaces.policy import policy
from workspaces.projects.models import Project
from workspaces.scheduling import Window


class ReservationQuerySet(models.QuerySet["Reservation"]):
    def visible_to(self, user: User) -> "ReservationQuerySet":
        """Select those of this person's projects, or all for an administrator."""
        loaded = self.select_related("project", "requested_by")
        if scopes.administers(user):
            return loaded
        return loaded.filter(project__in=Project.objects.visible_to(user).values("pk"))

    def not_over(self, now: datetime) -> "ReservationQuerySet":
        return self.filter(ends_at__gt=now)

    def granted(self) -> "ReservationQuerySet":
        return self.filter(state=Reservation.State.GRANTED)


class Reservation(models.Model):
    """IPUs that only one project's sessions may have for a time."""

    class State(models.TextChoices):
        REQUESTED = "requested"
        GRANTED = "granted"
        DECLINED = "declined"
        RELEASED = "released"  # nobody claimed any of it

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.CASCADE, related_name="reservations")
    requested_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    ipus = models.PositiveIntegerField()
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    state = models.CharField(max_length=16, choices=State, default=State.REQUESTED)
    announced = models.BooleanField(default=True)  # whoever asked knows the decision

    # Once it is granted.
    kept = models.JSONField(default=dict)  # the numbers of its IPUs, by host name
    claim_by = models.DateTimeField(null=True, db_index=True)  # until what nobody claimed has gone back

    objects = ReservationQuerySet.as_manager()

    class Meta:
        ordering = ["starts_at", "id"]

    @property
    def ipus_kept(self) -> int:
        return sum(map(len, self.kept.values()))

    def claim_deadline(self, now: datetime) -> datetime:
        """Say when unclaimed IPUs would go back, if it were granted now."""
        waited = max(self.starts_at, now) + timedelta(seconds=policy.reservation_claim_seconds)
        return min(waited, self.ends_at)

    def windows(self) -> list[Window]:
        """Describe it for the scheduler."""
        return [
            Window(host, self.starts_at, self.ends_at, self.project_id, sum(1 << ipu for ipu in ipus))
            for host, ipus in self.kept.items()
        ]


class Maintenance(models.Model):
    """A time in which some hosts run no session."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    hosts = models.JSONField()  # their names
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    reason = models.CharField(max_length=300, default="")
    announced = models.BooleanField(default=False)  # by mail, to those whose files are there
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["starts_at", "id"]

    def windows(self) -> list[Window]:
        """Describe it for the scheduler."""
        return [Window(host, self.starts_at, self.ends_at) for host in self.hosts]
