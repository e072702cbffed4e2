"""gc-inventory: the attributes of every IPU."""

from __future__ import annotations

import argparse
import json

from ipusim.tools import command
from ipusim.tools.attributes import indented, inventory


@command
def main() -> None:
    parser = argparse.ArgumentParser(prog="gc-inventory", description="Describe every simulated IPU.")
    parser.add_argument("-j", "--json-output", "--json", action="store_true", help="print JSON")
    as_json = parser.parse_args().json_output
    found = inventory()
    if as_json:
        print(json.dumps({"simulated": True, "devices": found}, indent=2))
    else:
        print("\n".join(f"Device:\n{indented(device)}" for device in found) or "This machine has no IPUs.")
