"""IPU-hours. A session is charged from the moment it is ready until it has ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from workspaces.models.session import SessionQuerySet


@dataclass(frozen=True)
class Charge:
    user_id: int
    ipus: int
    start: datetime
    end: datetime

    @property
    def ipu_hours(self) -> float:
        return self.ipus * (self.end - self.start).total_seconds() / 3600


def charges(sessions: SessionQuerySet, since: datetime, until: datetime) -> Iterator[Charge]:
    """The part of each session that falls in the period, which must not reach into the future."""
    overlapping = sessions.filter(Q(ended_at__isnull=True) | Q(ended_at__gt=since), ready_at__lt=until)
    rows = overlapping.filter(ipu_count__gt=0).values_list("user_id", "ipu_count", "ready_at", "ended_at")
    for user_id, ipus, ready_at, ended_at in rows.order_by().iterator():
        start, end = max(ready_at or since, since), min(ended_at or until, until)
        if start < end:
            yield Charge(user_id, ipus, start, end)
