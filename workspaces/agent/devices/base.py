"""IPUs: checking that they work, and what a sandbox needs in order to use them."""

import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from workspaces.agent.background import in_background
from workspaces.agent.runtimes.base import Layout, Mount
from workspaces.protocol import Partition

PROBE_SECONDS = 5


@dataclass(frozen=True)
class Grant:
    variables: dict[str, str]
    mounts: list[Mount] = field(default_factory=list)


class DeviceDriver(Protocol):
    simulated: bool
    ipus: int

    def probe(self, ipu: int) -> bool:
        """Whether the IPU works. A broken one may never answer."""

    def grant(self, partition: Partition, layout: Layout) -> Grant: ...


class SimulatedPod:
    """An IPU works unless `faults` has a file named after its number. A FIFO there makes its probe hang."""

    simulated = True

    def __init__(self, ipus: int, faults: Path) -> None:
        self.ipus = ipus
        self._faults = faults

    def probe(self, ipu: int) -> bool:
        try:
            (self._faults / str(ipu)).read_bytes()
        except FileNotFoundError:
            return ipu < self.ipus
        return False

    def grant(self, partition: Partition, layout: Layout) -> Grant:
        variables = {
            "IPUSIM_IPUS": str(partition.count),
            "IPUSIM_STATE_DIR": str(layout.run / "ipusim"),
            "IPUSIM_DEADLINE_FILE": str(layout.control / "deadline"),
            "NUM_AVAILABLE_IPU": str(partition.count),
        }
        if partition.count:
            variables["GRAPHCORE_POD_TYPE"] = f"pod{partition.count}"
            variables["IPUOF_VIPU_API_PARTITION_ID"] = f"p{partition.first}-{partition.count}"
        return Grant(variables)


class DeviceHealth:
    """Probes under a time limit, and remembers the IPUs that failed until they pass again."""

    def __init__(self, driver: DeviceDriver) -> None:
        self.driver = driver
        self.faulty: frozenset[int] = frozenset()
        self._probes: dict[int, Future[bool]] = {}
        self._lock = threading.Lock()

    def check(self, ipus: list[int]) -> list[int]:
        """Returns those that failed."""
        with self._lock:
            for ipu in ipus:
                if ipu not in self._probes or self._probes[ipu].done():  # one hung probe per IPU is enough
                    self._probes[ipu] = in_background(partial(self.driver.probe, ipu))
            probes = {ipu: self._probes[ipu] for ipu in ipus}
        wait(probes.values(), PROBE_SECONDS)
        failed = [
            ipu
            for ipu, probe in probes.items()
            if not probe.done() or probe.exception() or not probe.result()
        ]
        with self._lock:
            self.faulty = self.faulty.difference(ipus).union(failed)
        return failed
