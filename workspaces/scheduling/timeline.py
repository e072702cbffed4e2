"""One host's bookings, and the gaps between them."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import UUID

from workspaces.scheduling.snapshot import Booking, Cut, HostCapacity, Needs, Request, Slot, Window, ipu_mask

_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True, order=True)
class Gap:
    """Room for a request on one host.

    Sorts best first: the soonest, then one that was reserved for it, then that in the smallest free block,
    then on the fullest host.
    """

    start: datetime
    is_unreserved: bool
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
        self.windows: list[Window] = []
        self._faulty = sum(1 << ipu for ipu in host.faulty_ipus if 0 <= ipu < host.ipus)
        self._gaps: dict[tuple[Needs, timedelta], Gap | None] = {}

    def hold(self, booking: Booking) -> None:
        """Book a live session. It keeps its share until it is seen to be gone, however late that is."""
        self.book(booking if booking.end > self.now else replace(booking, end=self.now + _INSTANT))

    def book(self, booking: Booking) -> None:
        """Add a booking, without checking that it fits."""
        self.bookings[booking.session_id] = booking
        self._gaps.clear()

    def add_window(self, window: Window) -> None:
        """Add a window, without checking that it fits."""
        self.windows.append(window)
        self._gaps.clear()

    def cancel(self, session_id: UUID) -> None:
        """Remove a session's booking."""
        del self.bookings[session_id]
        self._gaps.clear()

    def first_gap(self, needs: Needs, span: timedelta = _INSTANT) -> Gap | None:
        """Find the soonest time from which there is room for the whole span."""
        if (needs, span) not in self._gaps:
            gaps = (self._gap_at(start, needs, span) for start in [self.now, *sorted(self.ends())])
            self._gaps[needs, span] = next(filter(None, gaps), None)
        return self._gaps[needs, span]

    def ends(self) -> set[datetime]:
        """Give the moments at which something comes free."""
        return {each.end for each in self.bookings.values()} | {each.end for each in self.windows}

    def cut_gaps(self, request: Request) -> list[tuple[Cut, Gap]]:
        """List the ways to start now with less time: up to another's window, or to the end of one's own."""
        found = []
        for window in self.windows:
            span = (window.start if window.shuts_out(request.needs) else window.end) - self.now
            if request.shortest is not None and request.shortest <= span < request.span:
                touching = None if window.closes_host else window.mask
                if gap := self._gap_at(self.now, request.needs, span, touching):
                    found.append((Cut(span, window), gap))
        return found

    def has_room_for(self, booking: Booking) -> bool:
        """Say whether a booking fits beside the others, and keeps out of the windows that it must."""
        start, end, needs = booking.slot.start, booking.end, booking.needs
        others, barriers = self._during(start, end), self._barriers(needs, start, end)
        taken = self._taken(others, barriers)
        return not booking.mask & taken and not self._short_of(needs, others, barriers)

    def lacks_now(self, needs: Needs) -> str:
        """Name what is missing now, or give "".

        It is "maintenance", "reservation", "IPUs", "alignment", "room without IPUs", "cores" or "memory".
        """
        present = self._during(self.now, self.now + _INSTANT)
        barriers = self._barriers(needs, self.now, self.now + _INSTANT)
        if any(window.closes_host for window in barriers):
            return "maintenance"
        taken = self._taken(present, barriers)
        if self._free_blocks(needs.ipus, taken):
            return self._short_of(needs, present, barriers)
        if self._free_blocks(needs.ipus, self._taken(present, [])):
            return "reservation"
        return "IPUs" if self.host.ipus - taken.bit_count() < needs.ipus else "alignment"

    def can_close(self, start: datetime, end: datetime) -> bool:
        """Say whether nothing is booked or reserved in this span."""
        return not self._during(start, end) and all(each.closes_host for each in self._open(start, end))

    def block_to_reserve(self, count: int, project: UUID, start: datetime, end: datetime) -> Gap | None:
        """Find a partition to reserve, with its cores and memory. The project's own sessions may be on it."""
        others = [each for each in self._during(start, end) if each.needs.project != project]
        windows = self._open(start, end)
        if any(window.closes_host for window in windows):
            return None
        taken = self._taken(others, windows)
        blocks = self._free_blocks(count, taken)
        if not blocks or self._short_beside(windows, self.host.share_of(count), others):
            return None
        block_size, first = min(blocks)
        return Gap(start, True, block_size, self.host.ipus - taken.bit_count(), self.host.name, first)

    def _gap_at(
        self, start: datetime, needs: Needs, span: timedelta, touching: int | None = None
    ) -> Gap | None:
        others, barriers = self._during(start, start + span), self._barriers(needs, start, start + span)
        taken = self._taken(others, barriers)
        blocks = self._free_blocks(needs.ipus, taken)
        if touching is not None:
            blocks = [(size, first) for size, first in blocks if ipu_mask(first, needs.ipus) & touching]
        if not blocks or self._short_of(needs, others, barriers):
            return None
        own = sum(each.mask for each in self._open(start, start + _INSTANT) if not each.shuts_out(needs))
        is_unreserved, block_size, first = min(
            (not ipu_mask(first, needs.ipus) & own, size, first) for size, first in blocks
        )
        free_ipus = self.host.ipus - taken.bit_count()
        return Gap(start, is_unreserved, block_size, free_ipus, self.host.name, first)

    def _open(self, start: datetime, end: datetime) -> list[Window]:
        return [window for window in self.windows if window.start < end and window.end > start]

    def _barriers(self, needs: Needs, start: datetime, end: datetime) -> list[Window]:
        return [window for window in self._open(start, end) if window.shuts_out(needs)]

    def _during(self, start: datetime, end: datetime) -> list[Booking]:
        return [other for other in self.bookings.values() if other.slot.start < end and other.end > start]

    def _taken(self, bookings: list[Booking], windows: list[Window]) -> int:
        taken = self._faulty
        for booking in bookings:
            taken |= booking.mask
        for window in windows:
            taken |= window.mask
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

    def _short_of(self, needs: Needs, others: list[Booking], barriers: list[Window]) -> str:
        if any(window.closes_host for window in barriers):
            return "maintenance"
        if barriers and (short := self._short_beside(barriers, needs, others)):
            return short
        if not needs.ipus:
            room = self.host.room_without_ipus
            alike = [other for other in others if not other.needs.ipus]
            # One that is larger than the room may still run alone, or a small host could serve none.
            cores, memory_bytes = max(room.cores, needs.cores), max(room.memory_bytes, needs.memory_bytes)
            if _exceeded(needs, alike, cores, memory_bytes):
                return "room without IPUs"
        return _exceeded(needs, others, self.host.cores, self.host.memory_bytes)

    def _short_beside(self, reservations: list[Window], needs: Needs, others: list[Booking]) -> str:
        """Count the cores and memory that go with reserved IPUs, in place of their projects' sessions."""
        projects = {window.project for window in reservations}
        counted = [other for other in others if other.needs.project not in projects]
        for window in reservations:
            share = self.host.share_of(window.mask.bit_count())
            counted.append(Booking(UUID(int=0), None, share, Slot(window.host, 0, window.start), window.end))
        return _exceeded(needs, counted, self.host.cores, self.host.memory_bytes)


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
