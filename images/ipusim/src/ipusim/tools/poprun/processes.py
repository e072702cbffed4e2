"""Starts one host's instances, and sees that they end together."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NoReturn

from ipusim.errors import SimulatorError
from ipusim.instances import Instance
from ipusim.tools.poprun.arguments import Launch

POLL_SECONDS = 0.005
GRACE_SECONDS = 5
PR_SET_PDEATHSIG = 1
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")

# Takes the name of a stream, "stdout" or "stderr", and some of its bytes.
Show = Callable[[str, bytes], None]


class Group:
    """The instances on this host."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self._reported: set[int] = set()

    def newly_ended(self) -> dict[int, int]:
        """The status of each instance that has ended since the last call."""
        ended = {
            index: status
            for index, process in self.processes.items()
            if index not in self._reported and (status := process.poll()) is not None
        }
        self._reported.update(ended)
        return ended


@contextlib.contextmanager
def running(launch: Launch, show: Show, *, host: int = 0, address: str = "127.0.0.1") -> Iterator[Group]:
    """Run one host's instances. Those that are left at the end of the block are ended."""
    relays: list[threading.Thread] = []
    with tempfile.TemporaryDirectory(prefix="poprun-") as folder:
        group = Group(Path(folder))
        try:
            counts = (launch.instances, launch.replicas, launch.ipus_per_replica)
            for index in launch.instances_on(host):
                instance = Instance(index, *counts, group.folder, launch.host_count, address)
                group.processes[index] = _start(launch, instance)
            # Only now, as a fork beside running threads is unsafe.
            for index, process in group.processes.items():
                relays += _relay_output(process, index if launch.tag_output else None, show)
            yield group
        finally:
            _end(list(group.processes.values()))
            for relay in relays:
                relay.join(GRACE_SECONDS)


def exit_on_signals() -> None:
    """Turn the signals that end a process into an exception, so that it ends its instances first."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, _exit_on_signal)


def _exit_on_signal(number: int, frame: object) -> NoReturn:
    sys.exit(128 + number)


def signal_when_parent_dies(number: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, number)


def _start(launch: Launch, instance: Instance) -> subprocess.Popen[bytes]:
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    cores = int(allowed) if allowed.isdecimal() else len(os.sched_getaffinity(0))
    variables = {
        **os.environ,
        **dict.fromkeys(THREAD_COUNTS, str(max(cores // instance.local_count, 1))),
        "PYTHONUNBUFFERED": "1",  # an instance that is ended would lose what it had printed
        **launch.variables,
        **instance.variables(),
    }
    output = subprocess.PIPE if launch.tag_output or launch.hosts else None
    if instance.index not in launch.heard:
        output = subprocess.DEVNULL
    try:
        return subprocess.Popen(
            launch.command,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=functools.partial(signal_when_parent_dies, signal.SIGKILL),
        )
    except OSError as error:
        raise SimulatorError(
            f"Cannot run {launch.command[0]}: {error.strerror}. For a script, put `python` before it."
        ) from None


def _relay_output(process: subprocess.Popen[bytes], tag: int | None, show: Show) -> list[threading.Thread]:
    def relay(source: IO[bytes], name: str) -> None:
        if tag is None:  # a progress bar ends no line
            while chunk := os.read(source.fileno(), 2**16):
                show(name, chunk)
        else:
            for line in source:
                show(name, f"[1,{tag}]<{name}>:".encode() + line.rstrip(b"\n") + b"\n")

    streams = [(process.stdout, "stdout"), (process.stderr, "stderr")]
    threads = [threading.Thread(target=relay, args=stream, daemon=True) for stream in streams if stream[0]]
    for thread in threads:
        thread.start()
    return threads


def _end(processes: list[subprocess.Popen[bytes]]) -> None:
    """End each instance's whole group, which has its data loader's workers too."""

    def send(number: int) -> None:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    try:
        send(signal.SIGTERM)
        give_up = time.monotonic() + GRACE_SECONDS
        while any(process.poll() is None for process in processes) and time.monotonic() < give_up:
            time.sleep(POLL_SECONDS)
    finally:
        send(signal.SIGKILL)
        for process in processes:
            process.wait()
