"""What sessions use, noted for their plots. It changes no state, so it takes no lock."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import OuterRef, Subquery
from django.utils import timezone

from workspaces.models import Sample, Session, State
from workspaces.protocol import Usage

SHORTEST_GAP = timedelta(seconds=5)
GAPS_PER_AGE = 60  # the gap grows with a session's age, so that a day makes some 400 samples
KEEP = timedelta(days=14)

# For annotating sessions with the time of their last sample.
LAST_SAMPLED_AT = Subquery(Sample.objects.filter(session=OuterRef("pk")).order_by("-at").values("at")[:1])


@dataclass(frozen=True)
class Reading:
    at: datetime
    cores: float  # the mean since the reading before
    memory_bytes: int
    disk_bytes: int
    ipus_attached: int


def readings(session: Session) -> list[Reading]:
    """Read what a session was using, oldest first."""
    found, before = [], None
    for sample in session.samples.all():
        cores = 0.0
        if before and sample.at > before.at:
            cores = max(0, sample.cpu_seconds - before.cpu_seconds) / (sample.at - before.at).total_seconds()
        found.append(
            Reading(sample.at, round(cores, 3), sample.memory_bytes, sample.disk_bytes, sample.ipus_attached)
        )
        before = sample
    return found


def is_due(state: str, ready_at: datetime | None, sampled_at: datetime | None, now: datetime) -> bool:
    """Say whether a session should be sampled now."""
    if state != State.RUNNING or not ready_at:
        return False
    return sampled_at is None or now - sampled_at >= max(SHORTEST_GAP, (now - ready_at) / GAPS_PER_AGE)


def of_usage(session_id: UUID, usage: Usage, known_disk_bytes: int, now: datetime) -> Sample:
    """Make an unsaved sample from what a host has reported."""
    return Sample(
        session_id=session_id,
        at=now,
        cpu_seconds=usage.cpu_seconds,
        memory_bytes=usage.memory_bytes or 0,
        disk_bytes=known_disk_bytes if usage.disk_bytes is None else usage.disk_bytes,
        ipus_attached=usage.ipus_attached,
    )


def remove_old() -> None:
    Sample.objects.filter(at__lt=timezone.now() - KEEP).delete()
