"""Every host's timeline, and the search for a slot across them."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from workspaces.scheduling.snapshot import Booking, Needs, Request, Slot, Snapshot, Start
from workspaces.scheduling.timeline import Gap, Timeline


class Calendar:
    """The timelines of all hosts, which start with the live sessions and the windows in them."""

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self.now = now
        self.timelines = {host.name: Timeline(host, now) for host in snapshot.hosts}
        self._in_pool: dict[str, list[Timeline]] = defaultdict(list)
        for timeline in self.timelines.values():
            for pool in {"", timeline.host.storage_pool}:
                self._in_pool[pool].append(timeline)
        for booking in snapshot.live:
            self.timelines[booking.slot.host].hold(booking)
        for window in snapshot.windows:
            self.timelines[window.host].add_window(window)
        self._with_windows = [timeline for timeline in self.timelines.values() if timeline.windows]
        self._cut_starts: dict[tuple[object, ...], Start | None] = {}
        self._booked_on: dict[UUID, Timeline] = {}
        self._suitable: dict[Needs, list[Timeline]] = {}
        self._by_soonest: dict[Needs, list[tuple[Gap, Timeline]]] = {}

    @classmethod
    def as_promised(cls, snapshot: Snapshot, now: datetime) -> "Calendar":
        """Make a calendar that also has each waiting session's slot from the last plan."""
        calendar = cls(snapshot, now)
        for request in snapshot.queue:
            if request.slot and request.slot.host in calendar.timelines:
                calendar.book(request.booked(replace(request.slot, start=max(request.slot.start, now))))
        return calendar

    def book(self, booking: Booking) -> None:
        """Keep a slot for a waiting session."""
        self._booked_on[booking.session_id] = self.timelines[booking.slot.host]
        self.timelines[booking.slot.host].book(booking)
        self._forget_searches()

    def cancel(self, session_id: UUID) -> bool:
        """Take a session's booking out, and say whether it had one."""
        if timeline := self._booked_on.pop(session_id, None):
            timeline.cancel(session_id)
            self._forget_searches()
        return timeline is not None

    def first_slot(self, request: Request, *, only_now: bool) -> Slot | None:
        """Find the best of the soonest slots, or with `only_now` one that begins now."""
        best = None
        for soonest, timeline in self._soonest_first(request.needs):
            if (best and soonest.start > best.start) or (only_now and soonest.start > self.now):
                break
            gap = timeline.first_gap(request.needs, request.span)
            if gap and (best is None or gap < best):
                best = gap
        return best.slot if best and (best.start == self.now or not only_now) else None

    def cut_start(self, request: Request) -> Start | None:
        """Find the longest start that is possible now if a window cuts its time short."""
        if not self._with_windows or request.shortest is None:
            return None
        if (key := (request.needs, request.span, request.shortest)) not in self._cut_starts:
            ways = [
                way
                for timeline in self._with_windows
                if timeline.host.could_hold(request.needs) and not timeline.host.unavailable
                for way in timeline.cut_gaps(request)
            ]
            best = min(ways, key=lambda way: (-way[0].span, way[1]), default=None)
            self._cut_starts[key] = Start(best[1].slot, best[0]) if best else None
        return self._cut_starts[key]

    def suitable(self, needs: Needs) -> list[Timeline]:
        """List the hosts that could hold this, were they empty and in service."""
        if needs not in self._suitable:
            pool = self._in_pool[needs.storage_pool]
            self._suitable[needs] = [timeline for timeline in pool if timeline.host.could_hold(needs)]
        return self._suitable[needs]

    def available(self, needs: Needs) -> list[Timeline]:
        """List the suitable hosts that take new sessions."""
        return [timeline for timeline in self.suitable(needs) if not timeline.host.unavailable]

    def _forget_searches(self) -> None:
        self._by_soonest.clear()
        self._cut_starts.clear()

    def _soonest_first(self, needs: Needs) -> list[tuple[Gap, Timeline]]:
        """Sort hosts by when an instant would fit. No span fits sooner, so most need not be searched."""
        if needs not in self._by_soonest:
            gaps = [(gap, each) for each in self.available(needs) if (gap := each.first_gap(needs))]
            self._by_soonest[needs] = sorted(gaps, key=lambda pair: pair[0].start)
        return self._by_soonest[needs]
