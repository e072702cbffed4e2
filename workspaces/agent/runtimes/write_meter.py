"""What a sandbox's processes do to the disks, as far as no folder shows it."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil


@dataclass
class Writes:
    total_bytes: int = 0  # since they began, to any file
    unlinked_bytes: dict[tuple[int, int], int] = field(default_factory=dict)  # by device and inode

    def unlinked_on(self, folder: Path) -> int:
        """Of files that are deleted but still open, as temporary ones are."""
        device = folder.stat().st_dev
        return sum(length for (each, _), length in self.unlinked_bytes.items() if each == device)


class Writers:
    def __init__(self, sandbox_id: str) -> None:
        self._suffix = f"/{sandbox_id}"
        self._first: psutil.Process | None = None

    def look(self) -> Writes | None:
        """None if the agent cannot see the sandbox's processes, as from a container of its own."""
        self._first = self._first or self._find_first()
        if self._first is None:
            return None
        writes = Writes()
        with suppress(psutil.Error):
            for process in [self._first, *self._first.children(recursive=True)]:
                with suppress(psutil.Error, OSError):
                    counters = process.io_counters()  # they include those of its children that have ended
                    writes.total_bytes += max(counters.write_chars, counters.write_bytes)
                    _add_unlinked_files(process.pid, writes)
        return writes

    def _find_first(self) -> psutil.Process | None:
        """Its command line ends in the sandbox's name. A later process might imitate that."""
        named = [
            process
            for process in psutil.process_iter(["cmdline", "create_time"])
            if (words := process.info["cmdline"]) and words[-1].endswith(self._suffix)
            if "podbay_toolkit.init" in words
        ]
        return min(named, key=lambda process: process.info["create_time"], default=None)


def _add_unlinked_files(pid: int, writes: Writes) -> None:
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if os.readlink(descriptor).endswith(" (deleted)"):
                status = descriptor.stat()
                if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                    writes.unlinked_bytes[status.st_dev, status.st_ino] = 512 * status.st_blocks
