"""Storing the gateways' counts of requests. Several may add to the same minute."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import F, QuerySet
from django.db.models.functions import Greatest
from django.utils import timezone

from workspaces.models import Deployment, Traffic, Version

KEPT = timedelta(days=1)


@dataclass
class Tally:
    """Requests that one gateway has answered since it last stored them."""

    requests: int = 0
    errors: int = 0
    seconds: float = 0
    slowest_seconds: float = 0

    def add(self, seconds: float, *, failed: bool) -> None:
        self.requests += 1
        self.errors += failed
        self.seconds += seconds
        self.slowest_seconds = max(self.slowest_seconds, seconds)


def store(tallies: Mapping[UUID, Tally], used_versions: Collection[int]) -> None:
    """Add to each deployment's present minute, and note that these versions are in use."""
    now = timezone.now()
    for version in used_versions:  # one at a time, as an UPDATE of several could deadlock with a change
        Version.objects.filter(pk=version).update(used_at=now)
    for deployment_id, tally in tallies.items():
        row, _ = Traffic.objects.get_or_create(deployment_id=deployment_id, minute=_minute_of(now))
        Traffic.objects.filter(pk=row.pk).update(
            requests=F("requests") + tally.requests,
            errors=F("errors") + tally.errors,
            seconds=F("seconds") + tally.seconds,
            slowest_seconds=Greatest("slowest_seconds", tally.slowest_seconds),
        )


def of(deployment: Deployment) -> QuerySet[Traffic]:
    """Select the minutes of the last day in which it had requests."""
    return deployment.traffic.filter(minute__gt=timezone.now() - KEPT)


def last_minutes(deployment: Deployment, count: int) -> list[Traffic]:
    """List each of the last minutes, also those with no request."""
    minutes = [_minute_of(timezone.now()) - timedelta(minutes=back) for back in reversed(range(count))]
    stored = {row.minute: row for row in deployment.traffic.filter(minute__gte=minutes[0])}
    return [stored.get(minute) or Traffic(minute=minute) for minute in minutes]


def remove_old() -> None:
    Traffic.objects.filter(minute__lt=timezone.now() - KEPT).delete()


def _minute_of(moment: datetime) -> datetime:
    return moment.replace(second=0, microsecond=0)
