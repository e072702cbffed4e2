"""What a host's sandboxes may have together, so that the rest of the machine stays with its services."""

import os
import resource
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from workspaces.agent.config import GIB, HostConfig
from workspaces.protocol import SHARED_MEMORY_BYTES

LEAST_RESERVE_BYTES = 2 * GIB
MOST_RESERVE_BYTES = 16 * GIB
_STEP_BYTES = GIB // 4
_OWN_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Capacity:
    """What all of a host's sandboxes can really have together."""

    memory_bytes: int
    processes: int  # with threads
    cores: int

    @property
    def shared_memory_bytes(self) -> int:
        """The size of one sandbox's /dev/shm. No kill frees those files, so they may not take it all."""
        return min(SHARED_MEMORY_BYTES, self.memory_bytes // 2)


def memory_for_sandboxes(machine_bytes: int) -> int:
    """Give all but a reserve of an eighth, which is at least 2 GiB, and at most 16 GiB or half."""
    reserve = min(max(machine_bytes // 8, LEAST_RESERVE_BYTES), MOST_RESERVE_BYTES, machine_bytes // 2)
    return max(_STEP_BYTES, (machine_bytes - reserve) // _STEP_BYTES * _STEP_BYTES)


def of_machine(config: HostConfig) -> Capacity:
    """Give the capacity for the Docker engine's sandboxes, which the agent's own limits do not bind."""
    return _capacity(config, psutil.virtual_memory().total, os.cpu_count() or 1)


def of_agent(config: HostConfig) -> Capacity:
    """Give the capacity for sandboxes that are the agent's children, and so share its limits."""
    memory = psutil.virtual_memory().total
    for file in map(Path, _OWN_MEMORY_LIMITS):
        with suppress(OSError, ValueError):  # the other version of cgroups, or "max"
            memory = min(memory, int(file.read_text()))
    found = _capacity(config, memory, len(os.sched_getaffinity(0)))
    own_limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if own_limit == resource.RLIM_INFINITY:
        return found
    return replace(found, processes=min(found.processes, own_limit * 7 // 8))


def _capacity(config: HostConfig, machine_bytes: int, cores: int) -> Capacity:
    # A quarter, because systemd gives a user's login a third.
    most = min(int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max"))
    memory = int((config.sandbox_total_memory_gib or 0) * GIB) or memory_for_sandboxes(machine_bytes)
    return Capacity(memory, config.sandbox_total_processes or most // 4, cores)
