"""The SDK's command-line tools."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from pathlib import Path

from ipusim import hardware, settings
from ipusim.errors import SimulatorError


def command(main: Callable[[], None]) -> Callable[[], None]:
    """Report the simulator's errors as one line and a failing exit status."""

    @functools.wraps(main)
    def run() -> None:
        try:
            main()
        except SimulatorError as error:
            sys.exit(f"{Path(sys.argv[0]).name}: {error}")

    return run


def device_by_id(device_id: int) -> hardware.Device:
    devices = hardware.devices(settings.ipu_count())
    if not 0 <= device_id < len(devices):
        raise SimulatorError(f"There is no device {device_id}. `gc-info -l` lists the devices.")
    return devices[device_id]
