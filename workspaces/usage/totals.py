"""Totals over all of history, which cost the same to read however long that is.

The sweep adds ended sessions and new events to stored sums, and marks them. A reader adds the few that are
not yet marked, so its answer is exact even while the sweep is down. Changes do not add to the sums
themselves, or they would all wait for the same few rows.
"""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta

from django.db.models import Count, DurationField, ExpressionWrapper, F, Q, QuerySet, Sum
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from workspaces.changes.locks import installation_locked
from workspaces.changes.snapshots import database_snapshot
from workspaces.models import DailyUsage, Event, Session, Total
from workspaces.sessions.models import SessionQuerySet
from workspaces.usage import ipu_hours

START_SECONDS_BUCKETS = (1, 2, 5, 10, 30, 60, 300, 1800)
ROWS_AT_ONCE = 2000

Counters = dict[tuple[str, str], float]  # by name and label

_BEFORE_ANY_SESSION = datetime(2000, 1, 1, tzinfo=UTC)


def counters() -> Counters:
    """Read the metrics' counters. One that is missing reads as 0."""
    found: Counters = defaultdict(float)
    with database_snapshot():
        stored = {(total.name, total.label): total.value for total in Total.objects.all()}
        sessions, events = Session.objects.filter(rolled_up=False), Event.objects.filter(rolled_up=False)
        for part in (stored, _count_sessions(sessions), _count_events(events)):
            for key, value in part.items():
                found[key] += value
    return found


def ipu_hours_by_day_and_user(first: date, last: date, username: str = "") -> ipu_hours.ByDayAndUser:
    """Read the IPU-hours of these days, both included, of one person or of everybody."""
    whose = Q(user__username__iexact=username) if username else Q()
    until = min(ipu_hours.midnight(last + ipu_hours.DAY), timezone.now())
    with database_snapshot():
        sessions = Session.objects.filter(whose, rolled_up=False)
        hours = ipu_hours.by_day_and_user(sessions, ipu_hours.midnight(first), until)
        stored = DailyUsage.objects.filter(whose, day__range=(first, last))
        for day, user_id, amount in stored.values_list("day", "user", "ipu_hours"):
            hours[day, user_id] += amount
    return hours


def roll_up() -> bool:
    """Add some ended sessions and new events to the stored sums. Say whether there were any."""
    ended = Session.objects.filter(rolled_up=False, ended_at__isnull=False).order_by()
    new = Event.objects.filter(rolled_up=False).order_by()
    if not new.exists() and not ended.exists():
        return False
    with installation_locked():
        sessions = Session.objects.filter(pk__in=list(ended.values_list("pk", flat=True)[:ROWS_AT_ONCE]))
        events = Event.objects.filter(pk__in=list(new.values_list("pk", flat=True)[:ROWS_AT_ONCE]))
        for (name, label), value in (_count_sessions(sessions) | _count_events(events)).items():
            if value and not Total.objects.filter(name=name, label=label).update(value=F("value") + value):
                Total.objects.create(name=name, label=label, value=value)
        used = ipu_hours.by_day_and_user(sessions, _BEFORE_ANY_SESSION, timezone.now())
        for (day, user_id), hours in used.items():
            if not DailyUsage.objects.filter(day=day, user=user_id).update(ipu_hours=F("ipu_hours") + hours):
                DailyUsage.objects.create(day=day, user_id=user_id, ipu_hours=hours)
        sessions.update(rolled_up=True)
        events.update(rolled_up=True)
    return True


def _count_events(events: QuerySet[Event]) -> Counters:
    by_kind = events.order_by().values_list("kind").annotate(Count("id"))
    return {("events", kind): count for kind, count in by_kind}


def _count_sessions(sessions: SessionQuerySet) -> Counters:
    by_reason = sessions.exclude(ended_at=None).order_by().values_list("end_reason").annotate(Count("id"))
    # A counter must never fall, so a live session counts only the time that it is sure to be charged.
    charged_until = Coalesce("ended_at", Least("host__seen_at", "deadline"))
    return {
        **{("ended", reason): count for reason, count in by_reason},
        **_count_starts(sessions),
        ("ipu_seconds", ""): ipu_hours.ipu_seconds(sessions, charged_until - F("ready_at")),
    }


def _count_starts(sessions: SessionQuerySet) -> Counters:
    """Make the histogram of the time from being given a host to being ready."""
    took = ExpressionWrapper(F("ready_at") - F("placed_at"), DurationField())
    started = sessions.filter(ready_at__isnull=False, placed_at__isnull=False).annotate(took=took)
    buckets = {
        str(limit): Count("id", filter=Q(took__lte=timedelta(seconds=limit)))
        for limit in START_SECONDS_BUCKETS
    }
    found = started.aggregate(**buckets, all=Count("id"), total=Sum("took"))
    return {
        **{("starts_within", limit): found[limit] for limit in buckets},
        ("starts", ""): found["all"],
        ("start_seconds", ""): found["total"].total_seconds() if found["total"] else 0,
    }
