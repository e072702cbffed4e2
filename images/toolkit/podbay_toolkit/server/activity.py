"""When the session was last in use: by a busy kernel, a working process, or a person.

Requests as such do not count, since a forgotten tab makes them all day.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from jupyter_server.serverapp import ServerApp

from podbay_toolkit.server.terminals import Terminal, terminals_of

WORKING_CORES = 0.1
WORKING_BYTES_PER_SECOND = 100_000


class Activity:
    """Keeps `last_active`, the time from which the idle limit counts."""

    def __init__(self, server: ServerApp) -> None:
        self.server = server
        self.last_active = self.sampled_at = time.time()
        self.terminals: list[Terminal] = []  # as of the last sample
        self._work: dict[psutil.Process, tuple[float, int]] = {}
        self._own = {os.getpid()}
        self._commands = 0

    def touch(self) -> None:
        """Note that a person did something just now."""
        self.last_active = time.time()

    @contextmanager
    def ignoring(self, pid: int) -> Iterator[None]:
        """Leave a process out while the block runs, as it works for the server and not for the person."""
        self._own.add(pid)
        try:
            yield
        finally:
            self._own.discard(pid)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Count the session as busy while the block runs a command, however silent that is."""
        self._commands += 1
        try:
            yield
        finally:
            self._commands -= 1

    def sample(self) -> None:
        """Look at the kernels, the terminals and the processes, and bring `last_active` up to date."""
        now = time.time()
        kernels = [
            self.server.kernel_manager.get_kernel(id) for id in self.server.kernel_manager.list_kernel_ids()
        ]
        busy = self._commands or any(kernel.execution_state == "busy" for kernel in kernels)
        everything = psutil.Process(os.getppid()).children(recursive=True)
        processes = [process for process in everything if process.pid not in self._own]
        self.terminals = terminals_of(processes)
        worked = self._processes_worked(processes, now - self.sampled_at)
        if worked or busy or any(terminal.runs_job() for terminal in self.terminals):
            self.last_active = now
        typing = [terminal.last_typed() for terminal in self.terminals]
        # A cell that began and ended between two samples.
        cells = [kernel.last_activity.timestamp() for kernel in kernels]
        self.last_active, self.sampled_at = max([self.last_active, *cells, *typing]), now

    def _processes_worked(self, processes: list[psutil.Process], seconds: float) -> bool:
        before, self._work = self._work, {}
        for process in processes:
            with suppress(psutil.Error):
                self._work[process] = _work_done(process)
        processor = transferred = 0.0
        for process, (cpu, traffic) in self._work.items():
            cpu_before, traffic_before = before.get(process, (0, 0))
            processor += cpu - cpu_before
            transferred += traffic - traffic_before
        return processor > WORKING_CORES * seconds or transferred > WORKING_BYTES_PER_SECOND * seconds


def _work_done(process: psutil.Process) -> tuple[float, int]:
    """Give a process's processor seconds and bytes written, its ended children's included."""
    times = process.cpu_times()
    written = 0
    with suppress(AttributeError, psutil.AccessDenied):  # not every Linux keeps these counters
        written = process.io_counters().write_chars
    return times.user + times.system + times.children_user + times.children_system, written
