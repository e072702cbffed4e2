"""The driver of a simulated IPU-POD."""

import threading
from pathlib import Path
from uuid import UUID

from workspaces.agent.devices.base import Allocation, DeviceDriver
from workspaces.agent.errors import HostError
from workspaces.protocol import Partition


class SimulatedPod(DeviceDriver):
    """An IPU works unless `faults` has a file named after its number. A FIFO there makes its probe hang."""

    simulated = True

    def __init__(self, ipu_count: int, faults: Path) -> None:
        self.ipu_count = ipu_count
        self._faults = faults
        self._partitions: dict[UUID, Partition] = {}
        self._lock = threading.Lock()

    def probe(self, ipu: int) -> bool:
        try:
            (self._faults / str(ipu)).read_bytes()
        except FileNotFoundError:
            return ipu < self.ipu_count
        return False

    def allocate(self, session_id: UUID, partition: Partition) -> Allocation:
        with self._lock:
            for holder, held in self._partitions.items():
                if holder != session_id and held.overlaps(partition):
                    raise HostError(f"session {holder} still holds some of these IPUs")
            self._partitions[session_id] = partition
        variables = {"IPUSIM_IPUS": str(partition.count), "NUM_AVAILABLE_IPU": str(partition.count)}
        if partition.count:
            variables["GRAPHCORE_POD_TYPE"] = f"pod{partition.count}"
            variables["IPUOF_VIPU_API_PARTITION_ID"] = f"p{partition.first}-{partition.count}"
        return Allocation(variables)

    def release(self, session_id: UUID) -> None:
        with self._lock:
            self._partitions.pop(session_id, None)
