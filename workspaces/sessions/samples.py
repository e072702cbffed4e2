"""What sessions use, noted for their plots. It changes no state, so it takes no lock."""

from datetime import datetime, timedelta

from django.utils import timezone

from workspaces.models import Sample, Session, State
from workspaces.protocol import Usage

SHORTEST_GAP = timedelta(seconds=5)
GAPS_PER_AGE = 60  # the gap grows with a session's age, so that a day makes some 400 samples
KEEP = timedelta(days=14)


def take(seen: list[tuple[Session, Usage]]) -> None:
    now = timezone.now()
    samples = [
        Sample(
            session=session,
            at=now,
            cpu_seconds=usage.cpu_seconds,
            memory_bytes=usage.memory_bytes,
            disk_bytes=session.workspace.disk_bytes if usage.disk_bytes is None else usage.disk_bytes,
            ipus_attached=usage.ipus_attached,
        )
        for session, usage in seen
        if usage.memory_bytes is not None and _is_due(session, now)
    ]
    if samples:
        Sample.objects.bulk_create(samples)
        Session.objects.filter(pk__in=[each.session_id for each in samples]).update(sampled_at=now)


def forget_old() -> None:
    Sample.objects.filter(at__lt=timezone.now() - KEEP).delete()


def _is_due(session: Session, now: datetime) -> bool:
    if session.state != State.RUNNING or not session.ready_at or session.worker_id:
        return False
    gap = max(SHORTEST_GAP, (now - session.ready_at) / GAPS_PER_AGE)
    return session.sampled_at is None or now - session.sampled_at >= gap
