"""When a session has used too much disk. These are pure rules: the time is passed in."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from workspaces.disks import Room

# Room for what Jupyter itself writes, in a session that is there to delete things.
SLACK_BYTES = 16 * 2**20
RUNAWAY_BYTES = 2**30
FLOOR_SLACK = 64 * 2**20  # likewise below a disk's floor, where people still save their notebooks

QuotaVerdict = Literal["fine", "over", "growing", "stop"]


class QuotaState(BaseModel, frozen=True):
    """What is remembered between two checks of a session's quota. It is saved in the session's record."""

    lowest: int | None = None  # the least that it has used, so one that began over quota may stay there
    growing_since: float | None = None
    when_warned: int | None = None  # the bytes that it used then

    def check(self, used: int, quota: int, *, now: float, grace: float) -> tuple["QuotaState", QuotaVerdict]:
        """Judge a new measurement, and return the state for the next one with the verdict."""
        lowest = used if self.lowest is None else min(used, self.lowest)
        ceiling = quota if lowest <= quota else lowest + SLACK_BYTES
        if used <= ceiling:
            return QuotaState(lowest=lowest), "fine" if used <= quota else "over"
        since = now if self.growing_since is None else self.growing_since
        when_warned = used if self.when_warned is None else self.when_warned
        # By its own growth, as its quota also shrinks when its owner's other workspaces grow.
        runaway = used > when_warned + max(quota, RUNAWAY_BYTES)
        state = QuotaState(lowest=lowest, growing_since=since, when_warned=when_warned)
        return state, "stop" if runaway or now >= since + grace else "growing"


@dataclass(frozen=True)
class Footprint:
    """What a session takes of one disk's bytes or inodes, and what that disk had left at the time."""

    own: int
    shared: int  # its project's folder, which other sessions also write to
    written: int | None  # all that its processes have ever written, if that is known
    room: Room

    def growth_since(self, earlier: "Footprint") -> int:
        """Count what the session has added. Of the shared growth, no more is its own than it has written."""
        shared = self.shared - earlier.shared
        if self.written is not None:
            shared = min(shared, max(0, self.written - (earlier.written or 0)))
        return self.own - earlier.own + shared


def check_floor(baseline: Footprint, now: Footprint) -> tuple[Footprint, bool]:
    """Return the baseline for the next check, and whether the session is filling a disk below its floor."""
    growth = now.growth_since(baseline)
    if not now.room.is_low or growth < 0:
        return now, False
    too_much = growth > min(FLOOR_SLACK, now.room.floor // 4)
    if baseline.room.is_low:
        return baseline, too_much
    # The floor was crossed since the last check. One that merely wrote in those seconds is not to blame.
    took_a_third = 3 * growth >= baseline.room.free - now.room.free
    return now, too_much and took_a_third
