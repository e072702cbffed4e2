"""Finding room for a reservation or for maintenance, beside all that has been granted or promised."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from uuid import UUID

from workspaces.scheduling.calendar import Calendar
from workspaces.scheduling.snapshot import Needs, Snapshot, Window, ipu_mask
from workspaces.scheduling.timeline import Timeline

_MINUTE = timedelta(minutes=1)


class Room:
    """What is left for windows. No answer moves a deadline, a latest start or another window."""

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self._calendar = Calendar.as_promised(snapshot, now)

    def partitions(self, ipus: int, pool: str) -> list[int]:
        """Split IPUs into the largest partitions that a pool's hosts have. Give none if they have too few."""
        now, sizes = self._calendar.now, list[int]()
        empty = [Timeline(each.host, now) for each in self._hosts(pool)]
        size = 1 << (ipus.bit_length() - 1)
        while size and sum(sizes) < ipus:
            if size <= ipus - sum(sizes) and _take(empty, size, UUID(int=0), now, now + _MINUTE):
                sizes.append(size)
            else:
                size //= 2
        return sizes if sum(sizes) == ipus else []

    def to_reserve(
        self, project: UUID, partitions: list[int], pool: str, start: datetime, end: datetime
    ) -> list[Window]:
        """Give the windows that would reserve these partitions, or none if they do not fit."""
        hosts, taken = self._hosts(pool), []
        for size in partitions:
            if not (window := _take(hosts, size, project, start, end)):
                break
            taken.append(window)
        for window in taken:
            self._calendar.timelines[window.host].windows.remove(window)
        return taken if len(taken) == len(partitions) else []

    def can_close(self, hosts: Collection[str], start: datetime, end: datetime) -> bool:
        """Say whether these hosts can be closed."""
        return all(self._calendar.timelines[name].can_close(start, end) for name in hosts)

    def earliest(self, after: datetime, fits: Callable[[datetime], object]) -> datetime | None:
        """Find the first whole minute from which something fits. Only what ends can make room."""
        ends = {_next_minute(end) for each in self._calendar.timelines.values() for end in each.ends()}
        return next((start for start in sorted(ends) if start > after and fits(start)), None)

    def _hosts(self, pool: str) -> list[Timeline]:
        return self._calendar.available(Needs(0, 0, 0, pool))


def _take(hosts: list[Timeline], size: int, project: UUID, start: datetime, end: datetime) -> Window | None:
    gaps = [(gap, each) for each in hosts if (gap := each.block_to_reserve(size, project, start, end))]
    if not gaps:
        return None
    gap, timeline = min(gaps, key=lambda pair: pair[0])
    timeline.add_window(window := Window(gap.host, start, end, project, ipu_mask(gap.first_ipu, size)))
    return window


def _next_minute(moment: datetime) -> datetime:
    whole = moment.replace(second=0, microsecond=0)
    return whole if whole == moment else whole + _MINUTE
