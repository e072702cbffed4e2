"""When the session was last in use: by a busy kernel, a working process, or a person.

Requests as such do not count, since a forgotten tab makes them all day.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from jupyter_server.serverapp import ServerApp

WORKING_CORES = 0.1
WORKING_BYTES_PER_SECOND = 100_000
# In the foreground of a terminal these wait for a person, or only watch. Anything else there is a job.
NOT_JOBS = {"bash", "dash", "sh", "zsh", "htop", "less", "man", "nano", "tail", "top", "vi", "vim", "watch"}


class Activity:
    """Keeps `last_active`, the time from which the idle limit counts."""

    def __init__(self, server: ServerApp) -> None:
        self.server = server
        self.last_active = self.sampled_at = time.time()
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
        if self._processes_worked(now - self.sampled_at) or busy or any(map(_runs_job, self._terminals())):
            self.last_active = now
        # A cell that began and ended between two samples.
        cells = [kernel.last_activity.timestamp() for kernel in kernels]
        self.last_active, self.sampled_at = max([self.last_active, *cells]), now

    def _terminals(self) -> list[Any]:
        manager = self.server.web_app.settings.get("terminal_manager")
        return [terminal.ptyproc for terminal in manager.terminals.values()] if manager else []

    def _processes_worked(self, seconds: float) -> bool:
        before, self._work = self._work, {}
        for process in psutil.Process(os.getppid()).children(recursive=True):
            if process.pid not in self._own:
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


def _runs_job(terminal: Any) -> bool:
    try:
        leader = psutil.Process(os.tcgetpgrp(terminal.fd))
        return any(process.name() not in NOT_JOBS for process in _foreground(leader, terminal.pid))
    except (OSError, psutil.Error):
        return False


def _foreground(leader: psutil.Process, shell_pid: int) -> list[psutil.Process]:
    """List the processes in a terminal's foreground.

    A shell that is not the terminal's own may be running a script.
    """
    runs_script = leader.pid != shell_pid and leader.name().endswith("sh")
    return [leader, *(leader.children(recursive=True) if runs_script else [])]
