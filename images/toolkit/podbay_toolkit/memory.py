"""Measures a sandbox's memory, and counts the processes that were killed for taking too much."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from podbay_toolkit import control

SAMPLE_SECONDS = 0.5
_CGROUP = Path("/sys/fs/cgroup")


class Meter:
    """Measures the memory in use. `kills` counts the processes that were killed for taking too much."""

    kills = 0
    _last_kill = float("-inf")

    def sample(self) -> int:
        """Give the bytes in use now, and bring `kills` up to date."""
        raise NotImplementedError

    def killed_just_now(self) -> bool:
        """Say whether a process was killed for its memory within the last few samples."""
        self.sample()
        return time.monotonic() - self._last_kill < 4 * SAMPLE_SECONDS

    def _count(self, kills: int) -> None:
        if kills > self.kills:
            self.kills, self._last_kill = kills, time.monotonic()


class CgroupMeter(Meter):
    """Reads the cgroup, which keeps the limit. Only its own counter tells that Linux killed something."""

    def sample(self) -> int:
        if (_CGROUP / "memory.events").exists():
            events, stat = _counters("memory.events"), _counters("memory.stat")
            used = stat.get("anon", 0) + stat.get("shmem", 0)
        else:
            events, stat = _counters("memory/memory.oom_control"), _counters("memory/memory.stat")
            used = stat.get("total_rss", 0) + stat.get("total_shmem", 0)
        self._count(events.get("oom_kill", 0))
        return used


class PollingMeter(Meter):
    """Keeps the limit where there is no cgroup, a moment late, by killing the largest process."""

    def __init__(self, spared_pid: int) -> None:
        self._spared_pid = spared_pid
        self._host_kill: control.Facts = {}

    def sample(self) -> int:
        if (host_kill := control.host_kill()) and host_kill != self._host_kill:
            self._host_kill = host_kill
            self._count(self.kills + 1)
        limit = control.session().get("memory_limit_bytes")
        sizes = _sizes(exact=False)
        if limit and sum(sizes.values()) > limit:
            sizes = _sizes(exact=True)  # forked workers share most of their pages
            victims = [process for process in sizes if process.pid != self._spared_pid]
            if victims and sum(sizes.values()) > limit:
                with suppress(psutil.Error):
                    max(victims, key=sizes.__getitem__).kill()
                    self._count(self.kills + 1)
        return sum(sizes.values())


def _counters(name: str) -> dict[str, int]:
    try:
        return {key: int(value) for key, value in map(str.split, (_CGROUP / name).read_text().splitlines())}
    except OSError:
        return {}


def _sizes(*, exact: bool) -> dict[psutil.Process, int]:
    sizes = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            sizes[process] = process.memory_full_info().pss if exact else process.memory_info().rss
    return sizes
