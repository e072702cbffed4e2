"""Detecting and attaching to the simulated IPUs, which pose as hardware."""

from __future__ import annotations

import time

from ipusim import devices, hardware, settings
from ipusim.errors import AcquireError
from ipusim.memory import Estimate
from poptorch._errors import require, translated
from poptorch._logging import advise
from poptorch.options import Options

SECONDS_BETWEEN_TRIES = 1


def _ipu_model_by_default() -> bool:
    return settings.enabled("POPTORCH_IPU_MODEL") or settings.enabled("POPTORCH_SMALL_IPU_MODEL")


def uses_ipu_model(options: Options) -> bool:
    return _ipu_model_by_default() if options.use_model is None else options.use_model


def ipuHardwareIsAvailable(num_ipus: int = 1) -> bool:
    """Whether a device of that size exists, busy or not."""
    with translated():
        sizes = {len(device.ipus) for device in hardware.devices(settings.ipu_count())}
    return num_ipus in sizes and not _ipu_model_by_default()


def ipuHardwareVersion() -> int:
    require(ipuHardwareIsAvailable(), "No IPU is available. Start the workspace on an IPU machine type.")
    return 2


def attach(count: int, options: Options, model_name: str, memory: Estimate) -> devices.Lease:
    memory_bytes = [usage.total for usage in memory.ipus] * options.replication_factor
    said = False
    while True:
        try:
            return devices.acquire(
                count, model=model_name, memory_bytes=memory_bytes, device_id=options.ipu_id
            )
        except AcquireError as error:
            if not (error.busy and settings.enabled("POPTORCH_WAIT_FOR_IPU")):
                raise
            if not said:
                advise(f"Waiting for {count} IPU(s), as POPTORCH_WAIT_FOR_IPU is set.")
                said = True
        time.sleep(SECONDS_BETWEEN_TRIES)
