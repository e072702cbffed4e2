"""The room left on the host's disks, and what each project's folder takes of it."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from workspaces import disks
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.volumes.folders import ProjectFolder
from workspaces.filesystem import Taken, disk_usage
from workspaces.wording import size

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.2
RESERVE_SECONDS = 2  # between two pieces, so that one burst of writing does not take them all

Resource = tuple[Path, Literal["bytes", "inodes"]]  # of the disk that holds this folder


@dataclass(frozen=True)
class ProjectMeasurement:
    began: float
    taken: Taken
    has_files: bool


class ProjectMeter:
    """Measures a project's folder once for all of its sessions on this host."""

    def __init__(self, folder: ProjectFolder) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._latest: ProjectMeasurement | None = None

    def since(self, moment: float) -> ProjectMeasurement:
        with self._lock:
            if self._latest is None or self._latest.began < moment:
                began, taken = time.time(), disk_usage(self._folder.root)
                self._latest = ProjectMeasurement(began, taken, any(self._folder.storage.glob("*")))
            return self._latest


class DiskSpace:
    """Looks from a thread of its own, since a network disk may hang whoever asks."""

    def __init__(self, config: HostConfig) -> None:
        self._config = config
        self._reserve = disks.Reserve(config.host_dir)
        self._meters: WeakValueDictionary[Path, ProjectMeter] = WeakValueDictionary()
        self.rooms: dict[Resource, disks.Room] = {}
        if config.host_dir.is_dir() and disks.is_full(config.host_dir):
            self._reserve.release()

    @property
    def is_low(self) -> bool:
        return any(room.is_low for room in self.rooms.values())

    def begin(self, alarm: Callable[[], None], is_settled: Callable[[], bool]) -> None:
        """`alarm` is called as room runs out. `is_settled` says that no session is being stopped for it."""
        threading.Thread(target=self._keep_looking, args=[alarm, is_settled], daemon=True).start()

    def meter(self, folder: ProjectFolder) -> ProjectMeter:
        return self._meters.setdefault(folder.root, ProjectMeter(folder))

    def scratch_disk(self) -> Path:
        """The folder that stands for the disk with the sandboxes' scratch space."""
        storage, own = self._config.storage_dir, self._config.host_dir
        return storage if storage.stat().st_dev == own.stat().st_dev else own

    def look(self) -> dict[Resource, disks.Room]:
        rooms: dict[Resource, disks.Room] = {}
        for folder in {self._config.storage_dir, self.scratch_disk()}:
            rooms[folder, "bytes"] = disks.bytes_left(folder, self._config.host_free_floor_gib)
            rooms[folder, "inodes"] = disks.inodes_left(folder)
        return rooms

    def check_room(self) -> None:
        """Refuse to let a copy go on into the floor."""
        folder = self._config.storage_dir
        if (
            disks.bytes_left(folder, self._config.host_free_floor_gib).is_low
            or disks.inodes_left(folder).is_low
        ):
            raise HostError("the host's disk is full")

    def notices(self) -> list[str]:
        return [
            f"The disk that holds {folder} is full: less than "
            f"{size(room.floor) if unit == 'bytes' else f'{room.floor:,} inodes'} is free, so sessions that "
            "grow are stopped. Empty the trash, free some space, or lower PODBAY_HOST_FREE_FLOOR_GIB."
            for (folder, unit), room in self.rooms.items()
            if room.is_low
        ]

    def _keep_looking(self, alarm: Callable[[], None], is_settled: Callable[[], bool]) -> None:
        reserve_due = 0.0
        while True:
            try:
                before, self.rooms = self.rooms, self.look()
                if any(_is_news(before.get(each), room) for each, room in self.rooms.items()):
                    alarm()
                    reserve_due = time.monotonic() + RESERVE_SECONDS  # the writer must be found first
                elif time.monotonic() >= reserve_due and is_settled():
                    self._tend_reserve()
                    reserve_due = time.monotonic() + RESERVE_SECONDS
            except OSError as error:
                logger.warning("The disks could not be looked at: %s", error)
                time.sleep(60)
            time.sleep(LOOK_SECONDS)

    def _tend_reserve(self) -> None:
        """On a full disk, make room for others' saves, and for a session in which to delete files."""
        if disks.is_full(self._config.host_dir):
            self._reserve.release()
        elif not self.is_low:
            self._reserve.fill()


def _is_news(before: disks.Room | None, now: disks.Room) -> bool:
    """Whether it has crossed its floor either way, or is below it and falling fast."""
    if before is None or before.is_low != now.is_low:
        return now.is_low or before is not None
    return now.is_low and before.free - now.free > now.floor // 100
