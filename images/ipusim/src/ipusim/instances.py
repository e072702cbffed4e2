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
    # Shared by the instances of one run.
    folder: Path

    @property
    def local_replicas(self) -> int:
        return self.total_replicas // self.count

    @property
    def device_id(self) -> int:
        size = self.local_replicas * self.ipus_per_replica
        return [one.id for one in hardware.devices(settings.ipu_count()) if len(one.ipus) == size][self.index]

    def variables(self) -> dict[str, str]:
        values = {
            "POPDIST_NUM_INSTANCES": self.count,
            "POPDIST_NUM_TOTAL_REPLICAS": self.total_replicas,
            "POPDIST_NUM_LOCAL_REPLICAS": self.local_replicas,
            "POPDIST_NUM_IPUS_PER_REPLICA": self.ipus_per_replica,
            "POPDIST_REPLICA_INDEX_OFFSET": self.index * self.local_replicas,
            **dict.fromkeys(("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"), self.index),
            **dict.fromkeys(("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"), self.count),
            "IPUSIM_POPRUN_DIR": self.folder,
        }
        return {name: str(value) for name, value in values.items()}

    def mark_ended(self) -> None:
        (self.folder / f"ended-{self.index}").touch()

    def has_ended(self, other: int) -> bool:
        return (self.folder / f"ended-{other}").exists()


# A process that poprun did not start.
ALONE = Instance(index=0, count=1, total_replicas=1, ipus_per_replica=1, folder=Path())


def current() -> Instance | None:
    """This process's place, if poprun started it."""
    if "IPUSIM_POPRUN_DIR" not in os.environ:
        return None
    names = ("OMPI_COMM_WORLD_RANK", "POPDIST_NUM_INSTANCES", "POPDIST_NUM_TOTAL_REPLICAS")
    index, count, replicas = (int(os.environ[name]) for name in names)
    ipus = int(os.environ["POPDIST_NUM_IPUS_PER_REPLICA"])
    return Instance(index, count, replicas, ipus, Path(os.environ["IPUSIM_POPRUN_DIR"]))
