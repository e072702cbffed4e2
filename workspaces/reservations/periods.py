"""Checking the period that somebody asks for, and refusing one that does not fit."""

from datetime import UTC, datetime, timedelta, tzinfo

from workspaces.errors import Conflict, Invalid

LONGEST = timedelta(days=31)
FURTHEST_AHEAD = timedelta(days=366)
LATENESS = timedelta(minutes=10)  # by which "now" may have passed when a request arrives


class DoesNotFit(Conflict):
    """A period would break a promise. `earliest` is when one as long could start."""

    def __init__(self, earliest: datetime | None, zone: tzinfo | None = None) -> None:
        remedy = "Try another time."
        if earliest:
            local = f"{earliest.astimezone(zone):%d %b %Y, %H:%M %Z}"
            remedy = f"The earliest start that fits is {local if zone else _in_utc(earliest)}."
        detail = "That time is taken by a session's deadline, a promised start, a reservation or maintenance."
        super().__init__("time_taken", detail, remedy, field="starts_at")
        self.earliest = earliest


def check_start(starts_at: datetime, now: datetime) -> None:
    """Refuse a start that is past, or too far ahead."""
    if starts_at < now - LATENESS:
        raise Invalid("invalid_period", "That start has passed.", "Choose a later one.", field="starts_at")
    if starts_at > now + FURTHEST_AHEAD:
        raise Invalid(
            "invalid_period", "That start is over a year away.", "Ask nearer the time.", field="starts_at"
        )


def check_period(starts_at: datetime, ends_at: datetime, now: datetime) -> None:
    """Refuse a period that is past, empty, too long or too far ahead."""
    check_start(starts_at, now)
    if ends_at <= max(starts_at, now):
        detail = "The end has passed, or is not after the start."
        raise Invalid("invalid_period", detail, "Choose a later end.", field="ends_at")
    if ends_at - starts_at > LONGEST:
        detail = f"That is longer than {LONGEST.days} days."
        raise Invalid("invalid_period", detail, "Choose an earlier end.", field="ends_at")


def _in_utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
