"""Conservative backfill: each request in turn books the first gap that the bookings before it leave.

So a small request starts early only if its whole time limit fits without moving anyone ahead of it. Where
only a window is in its way, it may instead start with the time that is left.
"""

from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import count
from uuid import UUID

from workspaces.scheduling.calendar import Calendar
from workspaces.scheduling.fairness import queue_order
from workspaces.scheduling.reasons import why_waiting
from workspaces.scheduling.snapshot import Request, Slot, Snapshot, Start, Wait

# Further back than this a request has a position but no booking, which bounds the cost of a pass.
BOOKED_DEPTH = 200

Plan = dict[UUID, Start | Wait]


def plan(snapshot: Snapshot, now: datetime) -> Plan:
    """Decide for each waiting request whether it starts now, or where it stands."""
    fresh = _fill(Calendar(snapshot, now), snapshot)
    firm = [request for request in snapshot.queue if request.rank is not None and request.slot]
    if all(_keeps_start_guarantee(fresh[request.session_id], request) for request in firm):
        return fresh
    # Moving one person earlier can move another later. Then start from the old bookings instead,
    # from which everyone can only move forward. They may no longer hold, if a host went away.
    calendar = Calendar(snapshot, now)
    return _fill(calendar, snapshot) if all(_rebook(calendar, request) for request in firm) else fresh


def latest_end(snapshot: Snapshot, session_id: UUID, wanted: datetime, now: datetime) -> datetime:
    """Find how far towards `wanted` a live session may run without taking a booked slot or a window."""
    calendar = Calendar(snapshot, now)
    booking = next(booking for booking in snapshot.live if booking.session_id == session_id)
    timeline = calendar.timelines[booking.slot.host]
    timeline.cancel(session_id)
    for request in snapshot.queue:
        if request.slot and request.slot.host == booking.slot.host:
            timeline.book(request.booked(request.slot))
    starts = {other.slot.start for other in timeline.bookings.values()}
    starts |= {window.start for window in timeline.windows}
    ends = sorted((end for end in starts | {wanted} if booking.end < end <= wanted), reverse=True)
    extra = replace(booking, slot=replace(booking.slot, start=booking.end))
    return next((end for end in ends if timeline.has_room_for(replace(extra, end=end))), booking.end)


def foresee(snapshot: Snapshot, requests: list[Request], now: datetime) -> list[Start | None]:
    """Say for each request where and when it would start, if it alone joined the back of the queue."""
    calendar = Calendar.as_promised(snapshot, now)
    is_long = len(snapshot.queue) > BOOKED_DEPTH
    return [_first_start(calendar, request, only_now=is_long) for request in requests]


def _first_start(calendar: Calendar, request: Request, *, only_now: bool) -> Start | None:
    slot = calendar.first_slot(request, only_now=only_now)
    if slot and slot.start == calendar.now:
        return Start(slot)
    return calendar.cut_start(request) or (Start(slot) if slot else None)


def _keeps_start_guarantee(decision: Start | Wait, request: Request) -> bool:
    """Say whether a request would start no later than the last plan told its owner."""
    return bool(decision.slot and request.slot and decision.slot.start <= request.slot.start)


def _rebook(calendar: Calendar, request: Request) -> bool:
    """Book a request's slot from the last plan again, and say whether it still fits."""
    slot = request.slot
    timeline = calendar.timelines.get(slot.host) if slot and slot.start >= calendar.now else None
    if not slot or timeline is None or timeline not in calendar.available(request.needs):
        return False
    if not timeline.has_room_for(request.booked(slot)):
        return False
    calendar.book(request.booked(slot))
    return True


def _fill(calendar: Calendar, snapshot: Snapshot) -> Plan:
    """Book each request in turn. Then give those that must wait a position, a reason and maybe a rank."""
    decisions: Plan = {}
    waiting: list[tuple[Request, Slot | None, bool]] = []  # with whether its place becomes firm
    booked = 0
    for request, only_one in queue_order(snapshot):
        had_booking = calendar.cancel(request.session_id)
        only_now = booked >= BOOKED_DEPTH and not had_booking
        start = None if request.held_up else _first_start(calendar, request, only_now=only_now)
        if start:
            calendar.book(
                (replace(request, span=start.cut.span) if start.cut else request).booked(start.slot)
            )
        if start and start.slot.start == calendar.now:
            decisions[request.session_id] = start
        else:
            slot, is_head = start.slot if start else None, booked == 0
            waiting.append((request, slot, slot is not None and (only_one or is_head)))
            if slot:
                booked += 1

    ranks = count(max((request.rank or 0 for request in snapshot.queue), default=0) + 1)
    reason = cache(lambda needs: why_waiting(needs, calendar.suitable(needs)))
    for position, (request, slot, earns_rank) in enumerate(waiting, start=1):
        rank = next(ranks) if request.rank is None and earns_rank else request.rank
        decisions[request.session_id] = Wait(position, request.held_up or reason(request.needs), slot, rank)
    return decisions
