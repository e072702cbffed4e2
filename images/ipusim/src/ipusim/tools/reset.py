"""gc-reset: free IPUs, whoever holds them."""

from __future__ import annotations

import argparse

from ipusim import devices
from ipusim.text import printable
from ipusim.tools import command, device_by_id


@command
def main() -> None:
    parser = argparse.ArgumentParser(prog="gc-reset", description="Free a simulated device.")
    parser.add_argument("-d", "--device-id", type=int, required=True, help="an id from `gc-info -l`")
    parser.add_argument(
        "--timeout",
        type=float,
        default=5,
        help="seconds to wait before killing a holder that does not let go",
    )
    arguments = parser.parse_args()
    device = device_by_id(arguments.device_id)
    holders = {holder.lease: holder for ipu, holder in devices.holders().items() if ipu in device.ipus}
    for holder in holders.values():
        let_go = devices.reset(holder, patience=arguments.timeout)
        print(printable(f"Detached {holder}." if let_go else f"Killed {holder}, which did not answer."))
    print(f"Device {device.id} is free.")
