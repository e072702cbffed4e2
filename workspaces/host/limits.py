"""When a session has used too much disk, or too little of anything. Pure: the time is passed in."""

from typing import Literal

from pydantic import BaseModel

from workspaces.host.mailbox import ServerNews

# Room for what Jupyter itself writes, in a session that is there to delete things.
SLACK_BYTES = 16 * 2**20
RUNAWAY_BYTES = 2**30

Verdict = Literal["fine", "over", "growing", "stop"]


class DiskWatch(BaseModel, frozen=True):
    """`lowest` is the least that the session has used, so one that began over quota may stay there."""

    lowest: int | None = None
    growing_since: float | None = None
    when_warned: int | None = None

    def after(self, used: int, quota: int, *, now: float, grace: float) -> tuple["DiskWatch", Verdict]:
        lowest = used if self.lowest is None else min(used, self.lowest)
        ceiling = quota if lowest <= quota else lowest + SLACK_BYTES
        if used <= ceiling:
            return DiskWatch(lowest=lowest), "fine" if used <= quota else "over"
        since = now if self.growing_since is None else self.growing_since
        when_warned = used if self.when_warned is None else self.when_warned
        # By its own growth, as its quota also shrinks when its owner's other workspaces grow.
        runaway = used > when_warned + max(quota, RUNAWAY_BYTES)
        watch = DiskWatch(lowest=lowest, growing_since=since, when_warned=when_warned)
        return watch, "stop" if runaway or now >= since + grace else "growing"


def idle_seconds(server: ServerNews, *, ready_at: float, now: float) -> float:
    """Only time that the server looked at counts: one that has stopped looking may well be busy."""
    return min(server.sampled_at, now) - max(server.last_active, ready_at)


def size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB".replace(".0 ", " ") if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{seconds:g} seconds"
