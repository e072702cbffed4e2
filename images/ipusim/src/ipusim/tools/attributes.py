"""What gc-info, gc-inventory and gcipuinfo say about a device."""

from __future__ import annotations

from ipusim import devices, hardware, settings
from ipusim.text import printable


def attributes(device: hardware.Device, holders: dict[int, devices.Holder]) -> dict[str, str]:
    first = device.ipus[0]
    found = {
        "id": str(device.id),
        "target": "Fabric" if len(device.ipus) == 1 else "Multi IPU",
        "simulated": "1",
        "number of ipus": str(len(device.ipus)),
        "board type": hardware.BOARD_TYPE,
        "board serial number": hardware.box_serial(first),
        "board ipu index": str(hardware.index_in_box(first)),
        "clock": hardware.CLOCK,
        "ipu architecture": hardware.ARCHITECTURE,
        "ipu utilisation": "N/A",
        "remote buffers": "1",
        "remote buffers supported": "1",
    }
    holder = next((holders[ipu] for ipu in device.ipus if ipu in holders), None)
    if holder:
        found["user executable"] = printable(holder.command)
        found["user name"] = printable(holder.user)
        found["user process id"] = str(holder.pid)
    return found


def inventory() -> list[dict[str, str]]:
    """The attributes of each single IPU."""
    holders, count = devices.holders(), settings.ipu_count()
    return [attributes(device, holders) for device in hardware.devices(count)[:count]]


def indented(found: dict[str, str]) -> str:
    return "\n".join(f"  {key}: {value}" for key, value in found.items())
