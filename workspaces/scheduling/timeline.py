"""One host's bookings, and the gaps between them."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import UUID

from workspaces.scheduling.snapshot import Booking, HostCapacity, Needs, Slot, ipu_mask

_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True, order=True)
class Gap:
    """Room for a request on one host.

    Sorts best first: the soonest, then that in the smallest free block, then on the fullest host.
    """

    start: datetime
    block_size: int
    free_ipus: int
    host: str
    first_ipu: int

    @property
    def slot(self) -> Slot:
        """The slot that a request gets if it takes this gap."""
        return Slot(self.host, self.first_ipu, self.start)


class Timeline:
    """The bookings of one host, from `now` on."""

    def __init__(self, host: HostCapacity, now: datetime) -> None:
        self.host = host
        self.now = now
        self.bookings: dict[UUID, Booking] = {}
        self._faulty = sum(1 << ipu for ipu in host.faulty_ipus if 0 <= ipu < host.ipus)
        self._gaps: dict[tuple[Needs, timedelta], Gap | None] = {}

    def hold(self, booking: Booking) -> None:
        """Book a live session. It keeps its share until it is seen to be gone, however late that is."""
        self.book(booking if booking.end > self.now else replace(booking, end=self.now + _INSTANT))

    def book(self, booking: Booking) -> None:
        """Add a booking, without checking that it fits."""
        self.bookings[booking.session_id] = booking
        self._gaps.clear()

    def cancel(self, session_id: UUID) -> None:
        """Remove a session's booking."""
        del self.bookings[session_id]
        self._gaps.clear()

    def first_gap(self, needs: Needs, span: timedelta = _INSTANT) -> Gap | None:
        """Find the soonest time from which there is room for the whole span."""
        if (needs, span) not in self._gaps:
            starts = [self.now, *sorted({booking.end for booking in self.bookings.values()})]
            gaps = (self._gap_at(start, needs, span) for start in starts)
            self._gaps[needs, span] = next(filter(None, gaps), None)
        return self._gaps[needs, span]

    def has_room_for(self, booking: Booking) -> bool:
        """Say whether a booking fits beside the others."""
        others = self._during(booking.slot.start, booking.end)
        return not booking.mask & self._taken(others) and not self._short_of(booking.needs, others)

    def lacks_now(self, needs: Needs) -> str:
        """Name what is missing now: "IPUs", "alignment", "room without IPUs", "cores", "memory" or ""."""
        present = self._during(self.now, self.now + _INSTANT)
        taken = self._taken(present)
        if not self._free_blocks(needs.ipus, taken):
            return "IPUs" if self.host.ipus - taken.bit_count() < needs.ipus else "alignment"
        return self._short_of(needs, present)

    def _gap_at(self, start: datetime, needs: Needs, span: timedelta) -> Gap | None:
        others = self._during(start, start + span)
        taken = self._taken(others)
        blocks = self._free_blocks(needs.ipus, taken)
        if not blocks or self._short_of(needs, others):
            return None
        block_size, first = min(blocks)
        return Gap(start, block_size, self.host.ipus - taken.bit_count(), self.host.name, first)

    def _during(self, start: datetime, end: datetime) -> list[Booking]:
        return [other for other in self.bookings.values() if other.slot.start < end and other.end > start]

    def _taken(self, bookings: list[Booking]) -> int:
        taken = self._faulty
        for booking in bookings:
            taken |= booking.mask
        return taken

    def _free_blocks(self, count: int, taken: int) -> list[tuple[int, int]]:
        """List the free aligned partitions, as the size of the free block around each and its first IPU."""
        if count == 0:
            return [(0, 0)]
        firsts = range(0, self.host.ipus - count + 1, count)
        return [
            (self._block_around(at, count, taken), at) for at in firsts if not ipu_mask(at, count) & taken
        ]

    def _block_around(self, first: int, size: int, taken: int) -> int:
        while True:
            wider = 2 * size
            first -= first % wider
            if first + wider > self.host.ipus or ipu_mask(first, wider) & taken:
                return size
            size = wider

    def _short_of(self, needs: Needs, others: list[Booking]) -> str:
        if not needs.ipus:
            room = self.host.room_without_ipus
            alike = [other for other in others if not other.needs.ipus]
            # One that is larger than the room may still run alone, or a small host could serve none.
            cores, memory_bytes = max(room.cores, needs.cores), max(room.memory_bytes, needs.memory_bytes)
            if _exceeded(needs, alike, cores, memory_bytes):
                return "room without IPUs"
        return _exceeded(needs, others, self.host.cores, self.host.memory_bytes)


def _exceeded(needs: Needs, others: list[Booking], cores: float, memory_bytes: int) -> str:
    """Name the limit that `needs` would pass beside `others`: "cores", "memory", or "" for neither."""
    all_cores = needs.cores + sum(other.needs.cores for other in others)
    all_memory = needs.memory_bytes + sum(other.needs.memory_bytes for other in others)
    if all_cores <= cores and all_memory <= memory_bytes:
        return ""  # even if they all ran at once
    # Use only rises when a booking starts, so those are the moments to check.
    for moment in {other.slot.start for other in others}:
        present = [other.needs for other in others if other.slot.start <= moment < other.end]
        if needs.cores and needs.cores + sum(other.cores for other in present) > cores:
            return "cores"
        memory = sum(other.memory_bytes for other in present)
        if needs.memory_bytes and needs.memory_bytes + memory > memory_bytes:
            return "memory"
    return ""
