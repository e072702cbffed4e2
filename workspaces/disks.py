"""How much room a file system has left, and space that is held back for the day when it has none."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MIB = 2**20
FLOOR_SHARE = 0.05
MAX_FLOOR_BYTES = 10 * 2**30
MAX_FLOOR_INODES = 100_000


@dataclass(frozen=True)
class Room:
    """Of bytes, or of inodes."""

    free: int
    floor: int  # what sessions may not take
    total: int = 0

    @property
    def is_low(self) -> bool:
        return self.free < self.floor


def bytes_left(folder: Path, floor_gib: float | None = None) -> Room:
    disk = os.statvfs(folder)
    total = disk.f_blocks * disk.f_frsize
    floor = min(FLOOR_SHARE * total, MAX_FLOOR_BYTES) if floor_gib is None else floor_gib * 2**30
    return Room(disk.f_bavail * disk.f_frsize, int(floor), total)


def inodes_left(folder: Path) -> Room:
    """Never low on a file system that has no fixed number of them."""
    disk = os.statvfs(folder)
    return Room(disk.f_favail, int(min(FLOOR_SHARE * disk.f_files, MAX_FLOOR_INODES)), disk.f_files)


def is_full(folder: Path) -> bool:
    """Whether even the small files that Podbay needs for itself may not fit."""
    inodes = inodes_left(folder)
    return bytes_left(folder).free < MIB or inodes.free < min(inodes.floor, Reserve.INODES)


class Reserve:
    """Files that only hold a place, and are given up when the disk is full."""

    PIECES = 4
    INODES = 64  # in each piece
    MAX_PIECE_BYTES = 16 * MIB

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._pieces = [parent / f"reserve-{number}" for number in range(self.PIECES)]

    def fill(self) -> None:
        """Make the pieces that are missing, as far as there is room to spare."""
        for piece in self._pieces:
            room = bytes_left(self._parent)
            length = min(self.MAX_PIECE_BYTES, room.floor // self.PIECES)
            if piece.exists() or room.free < 2 * self.PIECES * length or inodes_left(self._parent).is_low:
                continue
            with suppress(OSError):  # somebody was quicker to take the room
                piece.mkdir(mode=0o700)
                with (piece / "space").open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, length)
                for number in range(self.INODES):
                    (piece / str(number)).touch()

    def release(self) -> None:
        """Give up one piece, if any is left."""
        if piece := next(filter(Path.exists, self._pieces), None):
            shutil.rmtree(piece, ignore_errors=True)
