"""The processes that poprun starts: how each learns its place."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ipusim import hardware, settings


@dataclass(frozen=True)
class Instance:
    index: int
    count: int
    total_replicas: int
    ipus_per_replica: int
    # Shared by the instances on one host.
    folder: Path
    hosts: int = 1
    # Where the other instances reach this one.
    address: str = "127.0.0.1"

    @property
    def local_count(self) -> int:
        return self.count // self.hosts

    @property
    def local_index(self) -> int:
        return self.index % self.local_count

    @property
    def local_replicas(self) -> int:
        return self.total_replicas // self.count

    @property
    def device_id(self) -> int:
        size = self.local_replicas * self.ipus_per_replica
        devices = [one.id for one in hardware.devices(settings.ipu_count()) if len(one.ipus) == size]
        return devices[self.local_index]

    def variables(self) -> dict[str, str]:
        values = {
            "POPDIST_NUM_INSTANCES": self.count,
            "POPDIST_NUM_TOTAL_REPLICAS": self.total_replicas,
            "POPDIST_NUM_LOCAL_REPLICAS": self.local_replicas,
            "POPDIST_NUM_IPUS_PER_REPLICA": self.ipus_per_replica,
            "POPDIST_REPLICA_INDEX_OFFSET": self.index * self.local_replicas,
            "OMPI_COMM_WORLD_RANK": self.index,
            "OMPI_COMM_WORLD_SIZE": self.count,
            "OMPI_COMM_WORLD_LOCAL_RANK": self.local_index,
            "OMPI_COMM_WORLD_LOCAL_SIZE": self.local_count,
            "IPUSIM_POPRUN_DIR": self.folder,
            "IPUSIM_POPRUN_ADDRESS": self.address,
        }
        return {name: str(value) for name, value in values.items()}

    def has_ended(self, other: int) -> bool:
        return end_marker(self.folder, other).exists()


def end_marker(folder: Path, index: int) -> Path:
    """The file that exists once an instance has ended."""
    return folder / f"ended-{index}"


# A process that poprun did not start.
ALONE = Instance(index=0, count=1, total_replicas=1, ipus_per_replica=1, folder=Path())


def current() -> Instance | None:
    """This process's place, if poprun started it."""
    if "IPUSIM_POPRUN_DIR" not in os.environ:
        return None
    names = ("OMPI_COMM_WORLD_RANK", "POPDIST_NUM_INSTANCES", "POPDIST_NUM_TOTAL_REPLICAS")
    index, count, replicas = (int(os.environ[name]) for name in names)
    ipus = int(os.environ["POPDIST_NUM_IPUS_PER_REPLICA"])
    hosts = count // int(os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"])
    folder, address = Path(os.environ["IPUSIM_POPRUN_DIR"]), os.environ["IPUSIM_POPRUN_ADDRESS"]
    return Instance(index, count, replicas, ipus, folder, hosts, address)
