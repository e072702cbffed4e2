"""What the scheduler is told, and what it answers."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction
from functools import cached_property
from uuid import UUID

# Of a host's cores and memory. Sessions without IPUs get the rest, and no more.
KEPT_FOR_IPUS = Fraction(2, 3)


@dataclass(frozen=True)
class Needs:
    """What a session asks of a host."""

    ipus: int
    cores: float
    memory_bytes: int
    storage_pool: str = ""  # blank while the workspace has no files anywhere
    pod_size: int = 0  # files must not land on a host too small for the workspace's usual machine
    isolation: bool = False  # its user may run only on a host that keeps users apart
    project: UUID | None = None  # only if it has a reservation, so that all other alike needs are equal
    team: bool = False  # it is several sandboxes that must reach each other


@dataclass(frozen=True)
class HostCapacity:
    """A host, as far as placement cares."""

    name: str
    ipus: int
    cores: float
    memory_bytes: int
    storage_pool: str
    faulty_ipus: frozenset[int] = frozenset()
    unavailable: str = ""  # why it takes no new session, such as "offline"
    only_administrators: bool = False  # since it does not keep users apart
    runs_teams: bool = True

    def could_hold(self, needs: Needs) -> bool:
        """Say whether it has enough for this, when empty and in service."""
        return (
            max(needs.ipus, needs.pod_size) <= self.ipus
            and needs.cores <= self.cores
            and needs.memory_bytes <= self.memory_bytes
            and needs.storage_pool in ("", self.storage_pool)
            and not (needs.isolation and self.only_administrators)
            and (self.runs_teams or not needs.team)
        )

    def share_of(self, ipus: int) -> Needs:
        """Give the cores and memory that are kept for this many of its IPUs."""
        part = KEPT_FOR_IPUS * Fraction(ipus, self.ipus) if ipus else 0
        return Needs(ipus, float(Fraction(self.cores) * part), int(self.memory_bytes * part))

    @cached_property
    def room_without_ipus(self) -> Needs:
        """What sessions without IPUs may have together."""
        kept = self.share_of(self.ipus)
        return Needs(0, self.cores - kept.cores, self.memory_bytes - kept.memory_bytes)


@dataclass(frozen=True)
class Slot:
    """Where and when a session starts."""

    host: str
    first_ipu: int
    start: datetime


@dataclass(frozen=True)
class Booking:
    """A share of a host for a span of time: held by a live session, or kept for a waiting one."""

    session_id: UUID
    user: Hashable
    needs: Needs
    slot: Slot
    end: datetime

    @cached_property
    def mask(self) -> int:
        """Its IPUs, one bit each."""
        return ipu_mask(self.slot.first_ipu, self.needs.ipus)


@dataclass(frozen=True)
class Window:
    """A span of time in which some of a host's IPUs are reserved for a project, or the host is closed."""

    host: str
    start: datetime
    end: datetime
    project: UUID | None = None  # None for maintenance
    mask: int = 0  # the reserved IPUs, one bit each

    @property
    def closes_host(self) -> bool:
        return self.project is None

    def shuts_out(self, needs: Needs) -> bool:
        """Say whether a session must keep off it."""
        return self.closes_host or self.project != needs.project


@dataclass(frozen=True)
class Request:
    """A session in the queue."""

    session_id: UUID
    user: Hashable
    needs: Needs
    span: timedelta  # its time limit, with allowances for starting and stopping
    created_at: datetime
    rank: int | None = None  # among those whose place is firm
    slot: Slot | None = None  # from the last plan
    held_up: str = ""  # why no slot would be of use to it yet
    shortest: timedelta | None = None  # to which a window may cut its span, so that it starts now

    def booked(self, slot: Slot) -> Booking:
        """Give the booking that this request would have at a slot."""
        return Booking(self.session_id, self.user, self.needs, slot, slot.start + self.span)


@dataclass(frozen=True)
class Snapshot:
    """All that the scheduler knows."""

    hosts: list[HostCapacity]
    live: list[Booking]
    queue: list[Request]
    windows: list[Window] = field(default_factory=list)


@dataclass(frozen=True)
class Start:
    """Where a request starts. In a plan, it is the decision that it starts now."""

    slot: Slot
    cut: "Cut | None" = None


@dataclass(frozen=True)
class Cut:
    """That a session gets only the time that is left before a window, or in its own project's."""

    span: timedelta
    by: Window


@dataclass(frozen=True)
class Wait:
    """The decision that a request stays in the queue."""

    position: int
    reason: str
    slot: Slot | None  # its start is the latest start; None if that cannot be known
    rank: int | None


def ipu_mask(first: int, count: int) -> int:
    """Give a block of IPUs as a number with one bit for each."""
    return ((1 << count) - 1) << first
