"""Who starts where, and when. Pure: a snapshot and the time go in, and a plan comes out."""

from workspaces.scheduling.planner import latest_end, plan
from workspaces.scheduling.snapshot import Booking, HostCapacity, Needs, Request, Slot, Snapshot, Start, Wait

__all__ = [
    "Booking",
    "HostCapacity",
    "Needs",
    "Request",
    "Slot",
    "Snapshot",
    "Start",
    "Wait",
    "latest_end",
    "plan",
]
