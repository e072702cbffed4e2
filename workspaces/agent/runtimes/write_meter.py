"""Measures what a sandbox's processes write, as far as no folder shows it."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil


@dataclass
class Writes:
    """What one sandbox's processes have written."""

    total_bytes: int = 0  # since they began, to any file
    unlinked_bytes: dict[tuple[int, int], int] = field(default_factory=dict)  # by device and inode

    def unlinked_on(self, device: int) -> int:
        """Count the bytes, on one disk, of files that are deleted but still open."""
        return sum(length for (each, _), length in self.unlinked_bytes.items() if each == device)


class WriteMeter:
    """Reads /proc, and so works for any runtime whose sandboxes are processes of this machine."""

    def __init__(self) -> None:
        self._first_processes: dict[str, psutil.Process] = {}

    def measure(self, sandbox_id: str) -> Writes | None:
        """Measure one sandbox. It is None if the agent cannot see it, as from a container of its own."""
        first = self._first_processes.get(sandbox_id) or _find_first_process(sandbox_id)
        if first is None:
            return None
        self._first_processes[sandbox_id] = first
        writes = Writes()
        with suppress(psutil.Error):
            for process in [first, *first.children(recursive=True)]:
                with suppress(psutil.Error, OSError):
                    counters = process.io_counters()  # they include those of its children that have ended
                    writes.total_bytes += max(counters.write_chars, counters.write_bytes)
                    _add_unlinked_files(process.pid, writes)
        return writes

    def forget(self, sandbox_id: str) -> None:
        """Drop what is remembered of a sandbox that has stopped."""
        self._first_processes.pop(sandbox_id, None)


def _find_first_process(sandbox_id: str) -> psutil.Process | None:
    """Find the oldest process with the sandbox's name on its command line. A later one might imitate that."""
    named = []
    for process in psutil.process_iter(["cmdline", "create_time"]):
        words = process.info["cmdline"] or []
        if "podbay_toolkit.init" in words and words[-1].endswith(f"/{sandbox_id}"):
            named.append(process)
    return min(named, key=lambda process: process.info["create_time"], default=None)


def _add_unlinked_files(pid: int, writes: Writes) -> None:
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if os.readlink(descriptor).endswith(" (deleted)"):
                status = descriptor.stat()
                if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                    writes.unlinked_bytes[status.st_dev, status.st_ino] = 512 * status.st_blocks
