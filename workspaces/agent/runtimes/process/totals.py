"""Keeps process sandboxes, which have no cgroup, from taking the machine's memory and cores together."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from workspaces.agent.runtimes.capacity import Capacity

POLL_SECONDS = 0.5
POLLS_BETWEEN_CORE_CHECKS = 6
THREADS_PER_CORE = 2  # up to here, Linux's fair share leaves a service enough
LOW_PRIORITY = 10
FIRST_PROCESS = "podbay_toolkit.init"
SERVERS = ("podbay_toolkit.server", "podbay_toolkit.job")


class ProcessTotals:
    """Does by polling what the Docker runtime's parent cgroup does."""

    def __init__(
        self,
        capacity: Capacity,
        sandboxes: Callable[[], dict[str, psutil.Process]],
        before_kill: Callable[[str], None],
    ) -> None:
        """`sandboxes` gives each one's outermost process by its id."""
        self._capacity = capacity
        self._sandboxes = sandboxes
        self._before_kill = before_kill
        self._were_running: set[int] = set()

    def enforce_forever(self) -> None:
        """Poll, and hold all sandboxes to their capacity. It needs a thread of its own."""
        while True:
            for _ in range(POLLS_BETWEEN_CORE_CHECKS):
                time.sleep(POLL_SECONDS)
                self._limit_memory()
            self._limit_cores()

    def _limit_memory(self) -> None:
        """Past the total, kill the largest process of the largest sandbox."""
        machine, limit = psutil.virtual_memory(), self._capacity.memory_bytes
        if machine.total - machine.available <= limit:
            return
        members = self._members()
        for measure in (_private_bytes, _proportional_bytes):  # the second is slow, and exact
            sizes = {id: {process: measure(process) for process in members[id]} for id in members}
            totals = {id: sum(sizes[id].values()) + _shared_memory_bytes(members[id]) for id in members}
            if sum(totals.values()) <= limit:
                return
        largest = max(totals, key=totals.__getitem__)
        if candidates := sizes[largest]:
            victim = max(candidates, key=lambda process: (not _is_server(process), candidates[process]))
            with suppress(OSError):
                self._before_kill(largest)
            with suppress(psutil.Error):
                victim.kill()

    def _limit_cores(self) -> None:
        """Lower the priority of users' threads that go on crowding the cores."""
        crowd = THREADS_PER_CORE * self._capacity.cores
        running: set[int] = set()
        if _runnable_thread_count() > crowd:
            users = (each for members in self._members().values() for each in members if not _is_server(each))
            running = {thread for process in users for thread in _running_threads(process)}
        lasting, self._were_running = running & self._were_running, running
        if len(lasting) <= crowd:
            return
        for thread in lasting:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, thread, LOW_PRIORITY)
                # Desktops share the cores out among process sessions first, and this is a session's priority.
                Path(f"/proc/{thread}/autogroup").write_text(str(LOW_PRIORITY))

    def _members(self) -> dict[str, list[psutil.Process]]:
        """List each sandbox's processes but the first, which keeps its deadline."""
        members = {}
        for id, outermost in self._sandboxes().items():
            with suppress(psutil.Error):
                children = outermost.children(recursive=True)
                members[id] = [each for each in children if FIRST_PROCESS not in _command(each)]
        return members


def _runnable_thread_count() -> int:
    runnable, _, _ = Path("/proc/loadavg").read_text().split()[3].partition("/")
    return int(runnable)


def _command(process: psutil.Process) -> list[str]:
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def _is_server(process: psutil.Process) -> bool:
    return any(word in SERVERS for word in _command(process))


def _private_bytes(process: psutil.Process) -> int:
    """Estimate a process's memory. It is too high for forked workers, which share most of their pages."""
    try:
        memory = process.memory_info()
    except psutil.Error:
        return 0
    return memory.rss - memory.shared


def _proportional_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return min(process.memory_full_info().pss, _private_bytes(process))
    return _private_bytes(process)


def _shared_memory_bytes(members: list[psutil.Process]) -> int:
    """Measure the files in a sandbox's /dev/shm, if it has one of its own."""
    for process in members:
        with suppress(OSError):
            folder = f"/proc/{process.pid}/root/dev/shm"
            return 0 if os.path.samefile(folder, "/dev/shm") else psutil.disk_usage(folder).used
    return 0


def _running_threads(process: psutil.Process) -> list[int]:
    running = []
    with suppress(psutil.Error):
        for thread in process.threads():
            if psutil.Process(thread.id).status() == psutil.STATUS_RUNNING:
                running.append(thread.id)
    return running
