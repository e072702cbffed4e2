"""Starts the instances, and sees that they end together."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, NoReturn

from ipusim.errors import SimulatorError
from ipusim.instances import Instance
from ipusim.tools.poprun.arguments import Launch

POLL_SECONDS = 0.02
GRACE_SECONDS = 5
PR_SET_PDEATHSIG = 1
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")


def run(launch: Launch) -> int:
    """The status of the first instance to fail, or 0."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, _exit_on_signal)
    processes: dict[Instance, subprocess.Popen[bytes]] = {}
    relays: list[threading.Thread] = []
    with tempfile.TemporaryDirectory(prefix="poprun-") as folder:
        try:
            for index in range(launch.instances):
                instance = Instance(
                    index, launch.instances, launch.replicas, launch.ipus_per_replica, Path(folder)
                )
                processes[instance] = _start(launch, instance)
            # Only now, as a fork beside running threads is unsafe.
            relays = [one for item in processes.items() for one in _relay_output(*item)]
            return _first_failure(processes)
        finally:
            _end(list(processes.values()))
            for relay in relays:
                relay.join(GRACE_SECONDS)


def _exit_on_signal(number: int, frame: object) -> NoReturn:
    sys.exit(128 + number)


def _die_with_poprun() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _start(launch: Launch, instance: Instance) -> subprocess.Popen[bytes]:
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    cores = int(allowed) if allowed.isdecimal() else len(os.sched_getaffinity(0))
    variables = {
        **os.environ,
        **dict.fromkeys(THREAD_COUNTS, str(max(cores // launch.instances, 1))),
        "PYTHONUNBUFFERED": "1",  # an instance that is ended would lose what it had printed
        **launch.variables,
        **instance.variables(),
    }
    output = subprocess.PIPE if launch.tag_output else None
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
            preexec_fn=_die_with_poprun,
        )
    except OSError as error:
        raise SimulatorError(
            f"Cannot run {launch.command[0]}: {error.strerror}. For a script, put `python` before it."
        ) from None


def _relay_output(instance: Instance, process: subprocess.Popen[bytes]) -> list[threading.Thread]:
    def relay(source: IO[bytes], name: str) -> None:
        target = getattr(sys, name).buffer
        for line in source:
            target.write(f"[1,{instance.index}]<{name}>:".encode() + line.rstrip(b"\n") + b"\n")
            target.flush()

    streams = [(process.stdout, "stdout"), (process.stderr, "stderr")]
    threads = [threading.Thread(target=relay, args=stream, daemon=True) for stream in streams if stream[0]]
    for thread in threads:
        thread.start()
    return threads


def _first_failure(processes: dict[Instance, subprocess.Popen[bytes]]) -> int:
    running = dict(processes)
    while running:
        time.sleep(POLL_SECONDS)
        for instance, process in list(running.items()):
            status = process.poll()
            if status:
                how = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
                print(f"poprun: instance {instance.index} {how}, so the run ends.", file=sys.stderr)
                return status if status > 0 else 128 - status
            if status == 0:
                instance.mark_ended()
                del running[instance]
    return 0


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
