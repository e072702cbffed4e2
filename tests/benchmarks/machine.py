"""The machine that the benchmark runs on: its processes, their memory, and its calm."""

import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

MB = 1e6
QUIET_PERCENT = 20
PATIENCE_SECONDS = 3


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()


def wait_until_quiet():
    """So that neither side is timed during the other's tidying."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    while psutil.cpu_percent(0.2) > QUIET_PERCENT and time.monotonic() < give_up:
        pass


def summed_pss(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / MB


def processor_seconds(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def in_turn(sides, run):
    """Who goes first changes with each run."""
    return sides[run % len(sides) :] + sides[: run % len(sides)]
