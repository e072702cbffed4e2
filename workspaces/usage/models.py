"""Sums over history. `workspaces.usage.totals` adds to them."""

from django.conf import settings
from django.db import models


class Total(models.Model):
    """A counter of the metrics, over the sessions and events that have been rolled up."""

    name = models.CharField(max_length=32)
    label = models.CharField(max_length=64, default="")
    value = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "label"], name="one_total_per_label")]


class DailyUsage(models.Model):
    """What a person's rolled-up sessions used on one day, in UTC."""

    day = models.DateField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    ipu_hours = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["day", "user"], name="one_usage_per_day")]


class FleetSample(models.Model):
    """How the whole fleet stood at one moment."""

    at = models.DateTimeField(db_index=True)
    ipus = models.PositiveIntegerField()
    held = models.PositiveIntegerField()
    in_use = models.PositiveIntegerField()  # attached to a program
    waiting = models.PositiveIntegerField()  # sessions

    class Meta:
        ordering = ["at"]
