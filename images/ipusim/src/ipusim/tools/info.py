"""gc-info: list the devices, or describe one."""

from __future__ import annotations

import argparse

from ipusim import devices, hardware, settings
from ipusim.tools import command, device_by_id
from ipusim.tools.attributes import attributes, indented


@command
def main() -> None:
    parser = argparse.ArgumentParser(prog="gc-info", description="Describe the simulated devices.")
    parser.add_argument("-d", "--device-id", type=int, help="the device to describe")
    query = parser.add_mutually_exclusive_group(required=True)
    query.add_argument("-l", "--list-devices", "-a", "--list-all-devices", action="store_true")
    query.add_argument("-i", "--device-info", action="store_true")
    query.add_argument("--ipu-count", action="store_true")
    query.add_argument("--ipu-arch", action="store_true")
    query.add_argument("--tile-clock-speed", action="store_true")
    arguments = parser.parse_args()
    if arguments.list_devices:
        print(_listing())
        return
    if arguments.ipu_count and arguments.device_id is None:
        print(settings.ipu_count())
        return
    device = device_by_id(arguments.device_id or 0)
    if arguments.device_info:
        print("Device Info:", indented(attributes(device, devices.holders())), sep="\n")
    elif arguments.ipu_count:
        print(len(device.ipus))
    else:
        print(hardware.ARCHITECTURE if arguments.ipu_arch else hardware.CLOCK)


def _listing() -> str:
    def place(ipu: int) -> str:
        return f"IPU-M host: [{hardware.box_address(ipu)}], IPU#: [{hardware.index_in_box(ipu)}]"

    lines = ["Graphcore device listing:", "", f"Partition: {settings.partition_name()} [active] (simulated)"]
    for device in hardware.devices(settings.ipu_count()):
        if len(device.ipus) == 1:
            lines.append(f"-+- Id: [{device.id}], target: [Fabric], {place(device.id)}")
        else:
            lines.append(f"-+- Id: [{device.id}], target: [Multi IPU]")
            lines += [f" |--- Id: [{ipu}], DNC Id: [{n}], {place(ipu)}" for n, ipu in enumerate(device.ipus)]
    return "\n".join(lines)
