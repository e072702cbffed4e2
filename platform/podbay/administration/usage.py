"""IPU-hours by person and by day. Days are UTC's."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Literal

from django.http import HttpResponse
from django.utils import timezone

from podbay.accounts.models import User
from podbay.web.spreadsheets import csv_response
from workspaces.errors import Invalid
from workspaces.models import Host
from workspaces.usage import totals
from workspaces.usage.ipu_hours import DAY, days

Grouping = Literal["user", "day", "day_and_user"]

USUAL_DAYS = 30
MAX_DAYS = 366


@dataclass(frozen=True)
class Row:
    day: date | None
    user: str | None
    ipu_hours: float
    simulated: bool


class Usage:
    """The usage from the start of `since` to the end of `until`."""

    def __init__(self, since: date | None = None, until: date | None = None, user: str = "") -> None:
        self.since, self.until = _period(since, until, timezone.now().date())
        self.simulated = not Host.objects.filter(simulated=False).exists()
        hours = totals.ipu_hours_by_day_and_user(self.since, self.until, user)
        names = dict(User.objects.values_list("id", "username"))
        self._hours = {(day, names[user_id]): amount for (day, user_id), amount in hours.items()}

    @property
    def total(self) -> float:
        return sum(self._hours.values())

    def rows(self, by: Grouping) -> list[Row]:
        """Group it: days in order, and people with the most first. By day alone, empty days show too."""
        sums: dict[tuple[date | None, str | None], float] = defaultdict(float)
        if by == "day":
            sums.update({(day, None): 0 for day in days(self.since, self.until)})
        for (day, user), amount in self._hours.items():
            sums[None if by == "user" else day, None if by == "day" else user] += amount
        rows = [Row(day, user, round(amount, 4), self.simulated) for (day, user), amount in sums.items()]
        return sorted(rows, key=lambda row: (row.day or date.min, -row.ipu_hours, row.user))

    def as_csv(self, by: Grouping) -> HttpResponse:
        """Answer with the rows as a file to download."""
        keys = by.split("_and_")
        rows = (
            [*(getattr(row, key) for key in keys), f"{row.ipu_hours:.4f}", str(row.simulated).lower()]
            for row in self.rows(by)
        )
        name = f"podbay-usage-{self.since}-to-{self.until}.csv"
        return csv_response(name, [*keys, "ipu_hours", "simulated"], rows)


def _period(since: date | None, until: date | None, today: date) -> tuple[date, date]:
    for field, day in (("since", since), ("until", until)):
        if day and not 2000 <= day.year <= 2999:
            raise Invalid("invalid_period", "That year is out of range.", "Use 2000 to 2999.", field=field)
    until = until or today
    since = since or until - (USUAL_DAYS - 1) * DAY
    if since > until:
        raise Invalid("invalid_period", "The period starts after it ends.", "Start earlier.", field="since")
    if (until - since).days >= MAX_DAYS:
        detail = f"The period is longer than {MAX_DAYS} days."
        raise Invalid("invalid_period", detail, "Ask for a year at a time.", field="since")
    return since, until
