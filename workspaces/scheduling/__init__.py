"""Who starts where, and when. Pure: a snapshot and the time go in, and a plan comes out."""

from workspaces.scheduling.planner import foresee, latest_end, plan
from workspaces.scheduling.snapshot import (
    Booking,
    Cut,
    HostCapacity,
    Needs,
    Request,
    Slot,
    Snapshot,
    Start,
    Wait,
    Window,
)
from workspaces.scheduling.windows import Room

__all__ = [
    "Booking",
    "Cut",
    "HostCapacity",
    "Needs",
    "Request",
    "Room",
    "Slot",
    "Snapshot",
    "Start",
    "Wait",
    "Window",
    "foresee",
    "latest_end",
    "plan",
]
