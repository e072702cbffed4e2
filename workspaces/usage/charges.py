"""What sessions have used. IPU-hours are charged from the moment one is ready until it has ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from workspaces.sessions.models import Session, SessionQuerySet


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


@dataclass(frozen=True)
class Reading:
    at: datetime
    cores: float  # the mean since the reading before
    memory_bytes: int
    disk_bytes: int
    ipus_attached: int


def readings(session: Session) -> list[Reading]:
    found, before = [], None
    for sample in session.samples.all():
        seconds = (sample.at - before.at).total_seconds() if before else 0
        cores = max(0, sample.cpu_seconds - before.cpu_seconds) / seconds if before and seconds else 0
        found.append(
            Reading(sample.at, round(cores, 3), sample.memory_bytes, sample.disk_bytes, sample.ipus_attached)
        )
        before = sample
    return found
