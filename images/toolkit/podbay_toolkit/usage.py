"""Tells the agent what the sandbox is using."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from podbay_toolkit import control, memory, open_files

WORK_SAMPLE_SECONDS = 2


def watch(meter: memory.Meter) -> None:
    """Publish the sandbox's usage whenever it changes, for ever."""
    published, work, next_work = None, {}, 0.0
    files = open_files.Watch()
    while True:
        if time.monotonic() >= next_work and control.status():
            work = {"cpu_seconds": _cpu_seconds(), "ipus_attached": _ipus_attached()}
            files.sample()
            next_work = time.monotonic() + WORK_SAMPLE_SECONDS
        memory_bytes = meter.sample() // 2**20 * 2**20  # in whole MiB, so that it seldom changes
        usage = {"memory_bytes": memory_bytes, "out_of_memory_kills": meter.kills, **work}
        if usage != published:
            control.publish("usage", usage)
            published = usage
        time.sleep(memory.SAMPLE_SECONDS)


def _cpu_seconds() -> float:
    """Add up the processor time of the sandbox.

    A process that has ended is in the count of the one that collected it.
    """
    total = 0.0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return round(total, 2)


def _ipus_attached() -> int:
    """Count the IPUs that processes hold.

    To hold a simulated IPU is to lock its file. Linux lists locks, so none has to be tried.
    """
    try:
        locked = {
            line.split()[-3].rpartition(":")[2] for line in Path("/proc/locks").read_text().splitlines()
        }
        with os.scandir(control.path("run") / "ipusim") as files:
            return min(
                64, sum(each.name.startswith("ipu-") and str(each.inode()) in locked for each in files)
            )
    except OSError:
        return 0
