"""The options that confine a container, the same for sessions and for the trial that predicts them."""

import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
from docker.types import LogConfig
from docker.types import Mount as DockerMount

from workspaces.agent.config import HostConfig
from workspaces.agent.runtimes import capacity
from workspaces.agent.runtimes.base import PROCESS_LIMIT, SYSTEM_GROUP, Mount
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.paths import cache_dir

JUPYTER_PORT = 8888
CPU_PERIOD = 100_000
# Should the whole machine run out of memory, Linux is to look among sandboxes before services.
OOM_SCORE_ADJUSTMENT = 200

Options = dict[str, Any]


class ContainerOptions:
    """Gives the keywords for `create_host_config`."""

    def __init__(self, config: HostConfig, engine: Engine) -> None:
        self.capacity = capacity.of_machine(config)
        self._config = config
        self._engine = engine

    @property
    def parent_cgroup(self) -> str:
        """The cgroup of all sandboxes.

        It is named after its limits, so agents with the same ones share it.
        """
        return self.cgroup(f"podbay_{self.capacity.memory_bytes >> 20}m_{self.capacity.processes}p")

    def cgroup(self, name: str) -> str:
        """Write a cgroup's name as the engine wants it."""
        return f"{name}.slice" if self._engine.info().get("CgroupDriver") == "systemd" else f"/{name}"

    def confined(self, mounts: Sequence[Mount]) -> Options:
        """Give the options of any container that runs a user's code."""
        mounts = [*mounts, *_mounted_below_read_only(mounts)]
        # Only the older kind of mount can ask the engine for a label.
        labelled = [mount for mount in mounts if self._engine.uses_selinux and self._is_podbays(mount)]
        return {
            "binds": [
                f"{each.source}:{each.target}:{'rw' if each.writable else 'ro'},z" for each in labelled
            ],
            "mounts": [
                DockerMount(str(each.target), str(each.source), "bind", read_only=not each.writable)
                for each in mounts
                if each not in labelled
            ],
            "read_only": True,
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "cgroup_parent": self.parent_cgroup,
            "oom_score_adj": OOM_SCORE_ADJUSTMENT,
            "log_config": LogConfig(type="json-file", config={"max-size": "5m", "max-file": "2"}),
        }

    def for_sandbox(self, mounts: Sequence[Mount], network: str, cores: float, memory_bytes: int) -> Options:
        """Give the options of a session's container."""
        return {
            **self.confined(mounts),
            **changeable_limits(cores, memory_bytes),
            "read_only": False,
            "group_add": [str(SYSTEM_GROUP)],
            "network_mode": network,
            "port_bindings": {JUPYTER_PORT: (_bind_address(self._config.host_address),)},
            "init": False,
            "pids_limit": PROCESS_LIMIT,
            "shm_size": self.capacity.shared_memory_bytes,
        }

    def _is_podbays(self, mount: Mount) -> bool:
        """Say whether Podbay may label a mount's files. The operator's own, such as data sets, it may not."""
        own = (self._config.host_dir, self._config.storage_dir, cache_dir())
        return any(map(mount.source.is_relative_to, own))


def changeable_limits(cores: float, memory_bytes: int) -> Options:
    """Give the limits that Docker can also change while a container runs."""
    return {
        "mem_limit": memory_bytes,
        "memswap_limit": memory_bytes,
        "cpu_period": CPU_PERIOD,
        "cpu_quota": max(1000, round(cores * CPU_PERIOD)),
    }


def _mounted_below_read_only(mounts: Sequence[Mount]) -> list[Mount]:
    """List the file systems below read-only mounts.

    Before Docker 25, each stays writable unless it is named.
    """
    points = sorted({Path(each.mountpoint) for each in psutil.disk_partitions(all=True)})
    return [
        Mount(point, mount.target / point.relative_to(mount.source))
        for mount in mounts
        for point in points
        if not mount.writable and mount.source in point.parents
    ]


def _bind_address(address: str) -> str:
    """Give the address at which to publish ports. A name may stand for any of the machine's."""
    try:
        return str(ipaddress.ip_address(address))
    except ValueError:
        return "127.0.0.1" if address == "localhost" else "0.0.0.0"
