"""The audit log: one row for each change, written in the change's own transaction. No decision reads it."""

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone


class Event(models.Model):
    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=64, db_index=True)
    actor = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    volume = models.ForeignKey("Volume", models.PROTECT, null=True, related_name="events")
    session = models.ForeignKey("Session", models.PROTECT, null=True, related_name="events")
    host = models.ForeignKey("Host", models.PROTECT, null=True, related_name="events")
    data = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    rolled_up = models.BooleanField(default=False)  # the totals count it

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(name="events_to_roll_up", fields=["id"], condition=models.Q(rolled_up=False))]
