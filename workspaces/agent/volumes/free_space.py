"""Watches the room that is left on the host's disks."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import UUID

from workspaces import disks
from workspaces.agent.config import HostConfig
from workspaces.agent.volumes.base import Disk, FreeSpace, VolumeStore
from workspaces.wording import size

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2
RETRY_SECONDS = 60
RESERVE_SECONDS = 2  # between two pieces, so that one burst of writing does not take them all


class DiskResource(NamedTuple):
    """The bytes or the inodes of one disk."""

    disk: Disk
    unit: Literal["bytes", "inodes"]


@dataclass(frozen=True)
class HostDisks:
    """The disks that sessions write to, which may be one and the same."""

    storage: FreeSpace
    scratch: FreeSpace
    roots: FreeSpace  # of sandboxes

    def rooms(self) -> dict[DiskResource, disks.Room]:
        """Give what is left of each resource."""
        rooms = {}
        for space in (self.storage, self.scratch, self.roots):
            rooms[DiskResource(space.disk, "bytes")] = space.bytes
            rooms[DiskResource(space.disk, "inodes")] = space.inodes
        return rooms


def free_space_at(folder: Path, config: HostConfig) -> FreeSpace:
    """Ask the disk that holds a folder of this machine what it has left."""
    disk = Disk(str(folder), folder.stat().st_dev)
    return FreeSpace(disk, disks.bytes_left(folder, config.host_free_floor_gib), disks.inodes_left(folder))


class FreeSpaceMonitor:
    """Polls from a thread of its own, since a network disk may hang whoever asks."""

    def __init__(self, config: HostConfig, volumes: VolumeStore, roots_folder: Path | None) -> None:
        self._config = config
        self._volumes = volumes
        self._roots_folder = roots_folder or config.host_dir
        self._reserve = disks.Reserve(config.host_dir)
        self._latest: dict[DiskResource, disks.Room] = {}
        if config.host_dir.is_dir() and disks.is_full(config.host_dir):
            self._reserve.release()

    @property
    def is_low(self) -> bool:
        """Whether any disk was below its floor at the last poll."""
        return any(room.is_low for room in self._latest.values())

    @property
    def storage_bytes(self) -> disks.Room | None:
        """What the storage pool's disk had left at the last poll. It is the first that is measured."""
        return next(iter(self._latest.values()), None)

    def start(self, alarm: Callable[[], None], no_session_is_ending: Callable[[], bool]) -> None:
        """Begin to poll. `alarm` is called when a disk crosses its floor, or falls fast below it."""
        threading.Thread(target=self._poll_forever, args=[alarm, no_session_is_ending], daemon=True).start()

    def measure(self, project_id: UUID | None = None) -> HostDisks:
        """Ask the disks now what they have left."""
        spaces = [self._volumes.free_space(project_id)]
        spaces += [
            free_space_at(folder, self._config) for folder in (self._config.host_dir, self._roots_folder)
        ]
        first_on_device = {space.disk.device: space for space in reversed(spaces)}
        return HostDisks(*(first_on_device[space.disk.device] for space in spaces))

    def notices(self) -> list[str]:
        """Tell the operator of each disk that is below its floor."""
        return [_full_disk_notice(resource, room) for resource, room in self._latest.items() if room.is_low]

    def _poll_forever(self, alarm: Callable[[], None], no_session_is_ending: Callable[[], bool]) -> None:
        reserve_due = 0.0
        while True:
            try:
                before, self._latest = self._latest, self.measure().rooms()
                if any(_is_alarming(before.get(each), room) for each, room in self._latest.items()):
                    alarm()
                    reserve_due = time.monotonic() + RESERVE_SECONDS  # the writer must be found first
                elif time.monotonic() >= reserve_due and no_session_is_ending():
                    self._adjust_reserve()
                    reserve_due = time.monotonic() + RESERVE_SECONDS
            except OSError as error:
                logger.warning("The disks could not be looked at: %s", error)
                time.sleep(RETRY_SECONDS)
            time.sleep(POLL_SECONDS)

    def _adjust_reserve(self) -> None:
        """On a full disk, make room for others' saves, and for a session in which to delete files."""
        if disks.is_full(self._config.host_dir):
            self._reserve.release()
        elif not self.is_low:
            self._reserve.fill()


def _is_alarming(before: disks.Room | None, now: disks.Room) -> bool:
    """Say whether a disk has crossed its floor either way, or is below it and falling fast."""
    if before is None:
        return now.is_low
    if before.is_low != now.is_low:
        return True
    return now.is_low and before.free - now.free > now.floor // 100


def _full_disk_notice(resource: DiskResource, room: disks.Room) -> str:
    floor = size(room.floor) if resource.unit == "bytes" else f"{room.floor:,} inodes"
    return (
        f"The disk that holds {resource.disk.name} is full: less than {floor} is free, so sessions that "
        "grow are stopped. Empty the trash, free some space, or lower PODBAY_HOST_FREE_FLOOR_GIB."
    )
