"""gc-monitor: the partition's IPUs, and who holds them."""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Sequence

import ipusim
from ipusim import devices, hardware, settings
from ipusim.devices import Holder
from ipusim.text import column_widths, mib, printable
from ipusim.tools import command

CARD_COLUMNS = ("IPU-M", "Serial", "IPU-M SW", "Server version", "ICU FW", "Type", "ID", "IPU#", "Routing")
PROCESS_COLUMNS = (
    "PID",
    "Command",
    "Time",
    "User",
    "Notebook",
    "ID",
    "Clock",
    "Temp",
    "Est. memory",
    "Temp",
    "Power",
)


@command
def main() -> None:
    parser = argparse.ArgumentParser(
        prog="gc-monitor", description="Show the simulated IPUs and their holders."
    )
    parser.add_argument("-j", "--json", action="store_true", help="print JSON")
    parser.add_argument("--no-card-info", action="store_true", help="show only the attached processes")
    parser.add_argument(
        "--all-partitions", action="store_true", help="no effect: a session sees one partition"
    )
    arguments = parser.parse_args()
    holders = devices.holders()
    if arguments.json:
        print(json.dumps(_report(holders), indent=2))
    elif settings.ipu_count() == 0:
        print("This machine has no IPUs. Start the workspace on an IPU machine type to get simulated ones.")
    else:
        if not arguments.no_card_info:
            print(_card_table())
        print(_process_table(holders))


def _boxes() -> list[range]:
    ipus = range(settings.ipu_count())
    return [ipus[first : first + hardware.IPUS_PER_BOX] for first in ipus[:: hardware.IPUS_PER_BOX]]


def _report(holders: dict[int, Holder]) -> dict[str, object]:
    def describe(ipu: int) -> dict[str, object]:
        holder = holders.get(ipu)
        return {
            "ID": ipu,
            "IPU#": hardware.index_in_box(ipu),
            "PID": holder and holder.pid,
            "command": holder and holder.command,
            "user": holder and holder.user,
            "notebook": holder and holder.notebook,
            "model": holder and holder.model,
            "attached_seconds": holder and round(time.time() - holder.since),
            "estimated_memory_bytes": holder.memory_bytes if holder else 0,
            "total_memory_bytes": hardware.IPU_BYTES,
        }

    cards = [
        {
            "IPU-M": hardware.box_address(box[0]),
            "Serial": hardware.box_serial(box[0]),
            "Type": hardware.BOARD_TYPE,
            "ipus": [describe(ipu) for ipu in box],
        }
        for box in _boxes()
    ]
    return {"simulated": True, "partition": settings.partition_name(), "cards": cards}


def _card_table() -> str:
    def row(ipu: int) -> list[str]:
        box = [hardware.box_address(ipu), hardware.box_serial(ipu), "N/A", ipusim.__version__, "N/A"]
        return [*box, hardware.BOARD_TYPE, str(ipu), str(hardware.index_in_box(ipu)), "DNC"]

    title = (
        f"Partition: {printable(settings.partition_name())} [active] "
        f"has {settings.ipu_count()} reconfigurable IPUs (simulated)"
    )
    return _table(
        [("gc-monitor", 1), (title, 8)], CARD_COLUMNS, [[row(ipu) for ipu in box] for box in _boxes()]
    )


def _process_table(holders: dict[int, Holder]) -> str:
    partition = f"partition {printable(settings.partition_name())} (simulated)"
    if not holders:
        message = f"No attached processes in {partition}"
        return "\n".join([_rule([len(message)]), _line([message], [len(message)]), _rule([len(message)])])

    def row(ipu: int, holder: Holder) -> list[str]:
        age = f"{time.time() - holder.since:.0f}s"
        process = [str(holder.pid), holder.command, age, holder.user, holder.notebook or ""]
        return [
            *map(printable, process),
            str(ipu),
            hardware.CLOCK,
            "N/A",
            mib(holder.memory_bytes),
            "N/A",
            "N/A",
        ]

    titles = [(f"Attached processes in {partition}", 5), ("IPU", 4), ("Board", 2)]
    return _table(titles, PROCESS_COLUMNS, [[row(ipu, holder) for ipu, holder in holders.items()]])


def _table(titles: list[tuple[str, int]], columns: Sequence[str], sections: list[list[list[str]]]) -> str:
    """Draw a table whose titles each span a number of columns."""
    widths = column_widths([columns, *(row for section in sections for row in section)])
    title_widths = []
    end = 0
    for title, span in titles:
        end += span
        room = sum(widths[end - span : end]) + len(" | ") * (span - 1)
        widths[end - 1] += max(len(title) - room, 0)
        title_widths.append(max(room, len(title)))
    lines = [_rule(title_widths), _line([title for title, _ in titles], title_widths), _rule(widths)]
    for section in [[list(columns)], *sections]:
        lines += [*(_line(row, widths) for row in section), _rule(widths)]
    return "\n".join(lines)


def _rule(widths: Sequence[int]) -> str:
    return "+" + "+".join("-" * (width + 2) for width in widths) + "+"


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "| " + " | ".join(cell.center(width) for cell, width in zip(cells, widths)) + " |"
