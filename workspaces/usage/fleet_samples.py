"""The fleet's use over time, for the operator's charts."""

from datetime import datetime, timedelta

from django.db.models import Sum
from django.utils import timezone

from workspaces.models import Allocation, FleetSample, Host, IpuHold, QueueEntry

EVERY = timedelta(minutes=5)
KEEP = timedelta(days=7)


def measure(now: datetime) -> FleetSample:
    """Make an unsaved sample."""
    return FleetSample(
        at=now,
        ipus=Host.objects.joined().aggregate(total=Sum("ipus", default=0))["total"],
        held=IpuHold.objects.count(),
        in_use=Allocation.objects.aggregate(total=Sum("ipus_attached", default=0))["total"],
        waiting=QueueEntry.objects.count(),
    )


def sample_fleet() -> None:
    """Store a sample if one is due, and drop the old ones."""
    now = timezone.now()
    if not FleetSample.objects.filter(at__gt=now - EVERY).exists():
        measure(now).save()
        FleetSample.objects.filter(at__lt=now - KEEP).delete()
