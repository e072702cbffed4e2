"""Leads a run, on this machine or on workers. Its status is that of the first instance to fail, or 0."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import sys
import time

from ipusim import instances, text
from ipusim.errors import SimulatorError
from ipusim.tools.poprun import link, processes
from ipusim.tools.poprun.arguments import Launch
from ipusim.tools.poprun.link import CLOSED, Link

# The workers of a job start at about the same time as its launcher.
CONNECT_SECONDS = 120
RETRY_SECONDS = 0.2
# A worker's instances get its own variables, these of the launcher's, and those named with -x.
FORWARDED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")


def run_here(launch: Launch) -> int:
    with processes.running(launch, _show) as group:
        remaining = launch.instances
        while remaining:
            time.sleep(processes.POLL_SECONDS)
            for index, status in group.newly_ended().items():
                if status:
                    return _failure(f"instance {index}", status)
                instances.end_marker(group.folder, index).touch()
                remaining -= 1
    return 0


def run_on_workers(launch: Launch) -> int:
    link.key()
    launch.variables = {
        **{name: os.environ[name] for name in FORWARDED if name in os.environ},
        **launch.variables,
    }
    workers: dict[Link, str] = {}
    try:
        for position, host in enumerate(launch.hosts):
            worker = _connect(host)
            workers[worker] = host
            worker.send("prepare", launch, position, os.getcwd())
        # No instance starts until every worker has accepted its part.
        for worker, host in workers.items():
            _check(worker.receive(), host)
        for worker in workers:
            worker.send("start")
        return _relay(launch, workers)
    finally:
        _finish(list(workers))


def _connect(host: str) -> Link:
    give_up, announced = time.monotonic() + CONNECT_SECONDS, False
    while True:
        try:
            return Link(
                socket.create_connection((host, link.port()), link.HANDSHAKE_SECONDS), is_worker=False
            )
        except SimulatorError as error:
            raise SimulatorError(f"Cannot use the host {host}: {error}.") from None
        except OSError as error:
            if time.monotonic() > give_up:
                raise SimulatorError(
                    f"Cannot reach {host} on port {link.port()}: {error.strerror or error}. "
                    "Check its name, and that poprun-worker runs there."
                ) from None
            if not announced:
                text.say(f"poprun: waiting for {host}: {error.strerror or error}.")
                announced = True
            time.sleep(RETRY_SECONDS)


def _check(event: link.Event, host: str) -> None:
    if event == CLOSED:
        raise SimulatorError(f"The connection to {host} was lost, so the run ends.")
    if event[0] == "error":
        raise SimulatorError(f"On {host}: {event[1]}")


def _relay(launch: Launch, workers: dict[Link, str]) -> int:
    """Show the instances' output and carry their messages, until all have ended or one has failed."""
    worker_of = [worker for position, worker in enumerate(workers) for _ in launch.instances_on(position)]
    remaining = launch.instances
    while remaining:
        for worker in select.select(list(workers), [], [])[0]:
            event = worker.receive()
            _check(event, workers[worker])
            kind, *values = event
            if kind == "output":
                _show(*values)
            elif kind == "message":
                worker_of[values[0]].send(*event)
            elif kind == "ended":
                index, status = values
                if status:
                    return _failure(f"instance {index} on {workers[worker]}", status)
                remaining -= 1
                for other in workers:
                    other.send(*event)
    return 0


def _finish(workers: list[Link]) -> None:
    """Have the workers end their instances, and show the last of their output."""
    for worker in workers:
        worker.finish_sending()
    while workers and (ready := select.select(workers, [], [], 3 * processes.GRACE_SECONDS)[0]):
        for worker in ready:
            event = worker.receive()
            if event == CLOSED:
                workers.remove(worker)
            elif event[0] == "output":
                with contextlib.suppress(BrokenPipeError):
                    _show(*event[1:])


def _show(stream: str, data: bytes) -> None:
    target = getattr(sys, stream).buffer
    target.write(data)
    target.flush()


def _failure(instance: str, status: int) -> int:
    how = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
    text.say(f"poprun: {instance} {how}, so the run ends.")
    return status if status > 0 else 128 - status
