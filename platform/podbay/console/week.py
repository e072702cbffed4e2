"""The geometry of the calendar: a row for each day, with a bar for each thing in it. It is in percent."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Entry:
    title: str
    tone: str
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Bar:
    entry: Entry
    hours: str
    left: float
    width: float


@dataclass(frozen=True)
class Day:
    date: date
    bars: list[Bar]


def midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time.min, zone)


def lay_out(first: date, entries: list[Entry], zone: tzinfo) -> list[Day]:
    """Lay out seven days by the reader's clock."""
    days, in_order = [first + n * DAY for n in range(7)], sorted(entries, key=lambda each: each.start)
    return [Day(day, [bar for entry in in_order if (bar := _bar(entry, day, zone))]) for day in days]


def _bar(entry: Entry, day: date, zone: tzinfo) -> Bar | None:
    opens, closes = midnight(day, zone), midnight(day + DAY, zone)
    start, end = max(entry.start, opens).astimezone(zone), min(entry.end, closes).astimezone(zone)
    if start >= end:
        return None
    hours = f"{start:%H:%M}–{'24:00' if end == closes else f'{end:%H:%M}'}"
    return Bar(entry, hours, round(100 * ((start - opens) / DAY), 2), round(100 * ((end - start) / DAY), 2))
