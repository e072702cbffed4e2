"""Keeps track of which IPUs work."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import partial

from workspaces.agent.background import in_background
from workspaces.agent.devices.base import DeviceDriver

PROBE_SECONDS = 5


class DeviceHealth:
    """Probes under a time limit, and remembers the IPUs that failed until they pass again."""

    def __init__(self, driver: DeviceDriver) -> None:
        self._driver = driver
        self.faulty: frozenset[int] = frozenset()
        self._probes: dict[int, Future[bool]] = {}
        self._lock = threading.Lock()

    def check(self, ipus: Sequence[int]) -> list[int]:
        """Probe these IPUs, and return those that failed or did not answer in time."""
        with self._lock:
            for ipu in ipus:
                if ipu not in self._probes or self._probes[ipu].done():  # one hung probe per IPU is enough
                    self._probes[ipu] = in_background(partial(self._driver.probe, ipu))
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
