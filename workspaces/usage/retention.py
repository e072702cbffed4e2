"""Removing old history, if the operator has set a retention period. The metrics' counters keep it."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from workspaces.models import DailyUsage, Event, LogChunk, Session
from workspaces.policy import policy


def remove_expired() -> None:
    """Remove the audit entries, the daily usage and the logs that are past `PODBAY_RETENTION_DAYS`."""
    if policy.retention_days is None:
        return
    before = timezone.now() - timedelta(days=policy.retention_days)
    Event.objects.filter(rolled_up=True, at__lt=before).delete()
    DailyUsage.objects.filter(day__lt=before.date()).delete()
    with_logs = Session.objects.filter(rolled_up=True, ended_at__lt=before, log_length__gt=0)
    for session_id in with_logs.values_list("pk", flat=True):
        with transaction.atomic():
            LogChunk.objects.filter(session=session_id).delete()
            Session.objects.filter(pk=session_id).update(log_length=0, output_offset=0)
