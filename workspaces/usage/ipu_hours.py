"""The IPU-hours that sessions have used. They are charged from the moment one is ready until it has ended."""

from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta

from django.db.models import DurationField, ExpressionWrapper, Q, Sum, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, Greatest

from workspaces.sessions.models import SessionQuerySet

DAY = timedelta(days=1)

ByDayAndUser = dict[tuple[date, int], float]


def used_since(sessions: SessionQuerySet, since: datetime, now: datetime) -> float:
    """Add up the IPU-hours that fall between `since` and now."""
    span = Coalesce("ended_at", Value(now)) - Greatest("ready_at", Value(since))
    return ipu_seconds(_overlapping(sessions, since, now), span) / 3600


def ipu_seconds(sessions: SessionQuerySet, span: Combinable) -> float:
    """Add up each session's IPUs times `span`, an expression for how long it is charged."""
    duration = ExpressionWrapper(span, DurationField())
    charged = sessions.alias(span=duration).filter(span__gt=timedelta()).order_by()
    by_size = charged.values_list("ipu_count").annotate(total=Sum(duration))
    return sum(ipus * total.total_seconds() for ipus, total in by_size)


def by_day_and_user(sessions: SessionQuerySet, since: datetime, until: datetime) -> ByDayAndUser:
    """Split the IPU-hours of a period, which must not reach into the future, at UTC's midnights."""
    hours: ByDayAndUser = defaultdict(float)
    rows = _overlapping(sessions, since, until).values_list("user_id", "ipu_count", "ready_at", "ended_at")
    for user_id, ipus, ready_at, ended_at in rows.iterator():
        start, end = max(ready_at or since, since), min(ended_at or until, until)
        for day in days(start.date(), end.date()):
            span = min(end, midnight(day + DAY)) - max(start, midnight(day))
            if span > timedelta():
                hours[day, user_id] += ipus * span.total_seconds() / 3600
    return hours


def days(first: date, last: date) -> list[date]:
    """List the days from `first` to `last`, both included."""
    return [first + n * DAY for n in range((last - first).days + 1)]


def midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


def _overlapping(sessions: SessionQuerySet, since: datetime, until: datetime) -> SessionQuerySet:
    not_ended_before = Q(ended_at__isnull=True) | Q(ended_at__gt=since)
    return sessions.filter(not_ended_before, ready_at__lt=until, ipu_count__gt=0).order_by()
