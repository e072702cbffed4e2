"""Conservative backfill: each request in turn books the first gap that the bookings before it leave.

So a small request starts early only if its whole time limit fits without moving anyone ahead of it.
"""

from dataclasses import replace
from datetime import datetime
from itertools import count
from uuid import UUID

from workspaces.scheduling.fairness import in_turn
from workspaces.scheduling.reasons import why_waiting
from workspaces.scheduling.snapshot import Needs, Request, Slot, Snapshot, Start, Wait
from workspaces.scheduling.timeline import Timeline

# Further back than this a request has a position but no booking, which bounds the cost of a pass.
BOOKED_DEPTH = 200

Plan = dict[UUID, Start | Wait]


def plan(snapshot: Snapshot, now: datetime) -> Plan:
    fresh = _Calendar(snapshot, now).fill()
    firm = [request for request in snapshot.queue if request.rank is not None and request.slot]
    if all(_keeps_promise(fresh[request.session_id], request) for request in firm):
        return fresh
    # Moving one person earlier can move another later. Then start from the old bookings instead,
    # from which everyone can only move forward. They may no longer hold, if a host went away.
    calendar = _Calendar(snapshot, now)
    return calendar.fill() if all(calendar.rebook(request) for request in firm) else fresh


def latest_end(snapshot: Snapshot, session_id: UUID, wanted: datetime, now: datetime) -> datetime:
    """How far towards `wanted` a live session may run without moving any waiting request's slot."""
    calendar = _Calendar(snapshot, now)
    booking = next(booking for booking in snapshot.live if booking.session_id == session_id)
    timeline = calendar.timelines[booking.slot.host]
    timeline.cancel(session_id)
    for request in snapshot.queue:
        if request.slot and request.slot.host == booking.slot.host:
            timeline.book(request.booked(request.slot))
    starts = {other.slot.start for other in timeline.bookings.values()}
    ends = sorted((end for end in starts | {wanted} if booking.end < end <= wanted), reverse=True)
    extra = replace(booking, slot=replace(booking.slot, start=booking.end))
    return next((end for end in ends if timeline.has_room_for(replace(extra, end=end))), booking.end)


def _keeps_promise(decision: Start | Wait, request: Request) -> bool:
    return bool(decision.slot and request.slot and decision.slot.start <= request.slot.start)


class _Calendar:
    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self.snapshot = snapshot
        self.now = now
        self.timelines = {machine.name: Timeline(machine, now) for machine in snapshot.machines}
        self._rebooked: dict[UUID, Timeline] = {}
        self._suitable: dict[Needs, list[Timeline]] = {}
        for booking in snapshot.live:
            self.timelines[booking.slot.host].hold(booking)

    def rebook(self, request: Request) -> bool:
        slot = request.slot
        timeline = self.timelines.get(slot.host) if slot and slot.start >= self.now else None
        if not slot or timeline is None or timeline not in self._available(request.needs):
            return False
        if not timeline.has_room_for(request.booked(slot)):
            return False
        timeline.book(request.booked(slot))
        self._rebooked[request.session_id] = timeline
        return True

    def fill(self) -> Plan:
        decisions: Plan = {}
        waiting: list[tuple[Request, Slot | None, bool]] = []
        booked = 0
        for request, only_one in in_turn(self.snapshot):
            if timeline := self._rebooked.pop(request.session_id, None):
                timeline.cancel(request.session_id)
            slot = self._first_slot(request)
            if slot and slot.start == self.now:
                self.timelines[slot.host].book(request.booked(slot))
                decisions[request.session_id] = Start(slot)
            elif slot and (booked < BOOKED_DEPTH or timeline):
                self.timelines[slot.host].book(request.booked(slot))
                waiting.append((request, slot, only_one or booked == 0))
                booked += 1
            else:
                waiting.append((request, slot if booked < BOOKED_DEPTH else None, False))
        return decisions | self._explain(waiting)

    def _explain(self, waiting: list[tuple[Request, Slot | None, bool]]) -> Plan:
        ranks = count(max((request.rank or 0 for request in self.snapshot.queue), default=0) + 1)
        reasons: dict[Needs, str] = {}
        decisions: Plan = {}
        for position, (request, slot, earns_rank) in enumerate(waiting, start=1):
            if request.needs not in reasons:
                suitable, has_slot = self._hosts_for(request.needs), bool(self._first_slot(request))
                reasons[request.needs] = why_waiting(request.needs, suitable, has_slot=has_slot)
            rank = next(ranks) if request.rank is None and earns_rank else request.rank
            decisions[request.session_id] = Wait(position, reasons[request.needs], slot, rank)
        return decisions

    def _first_slot(self, request: Request) -> Slot | None:
        gaps = (
            timeline.first_gap(request.needs, request.span) for timeline in self._available(request.needs)
        )
        best = min(filter(None, gaps), default=None)
        return best.slot if best else None

    def _available(self, needs: Needs) -> list[Timeline]:
        return [timeline for timeline in self._hosts_for(needs) if not timeline.machine.unavailable]

    def _hosts_for(self, needs: Needs) -> list[Timeline]:
        if needs not in self._suitable:
            self._suitable[needs] = [
                each for each in self.timelines.values() if each.machine.could_hold(needs)
            ]
        return self._suitable[needs]
