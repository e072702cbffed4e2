"""The audit log: one row for each change, written in the change's own transaction."""

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone

from workspaces.fleet.models import Host
from workspaces.projects.workspace_model import Workspace
from workspaces.sessions.models import Session


class Event(models.Model):
    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=64, db_index=True)
    actor = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    workspace = models.ForeignKey(Workspace, models.PROTECT, null=True, related_name="events")
    session = models.ForeignKey(Session, models.PROTECT, null=True, related_name="events")
    host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="events")
    data = models.JSONField(default=dict, encoder=DjangoJSONEncoder)

    class Meta:
        ordering = ["-id"]
