"""The machine that is simulated: Mk2 IPUs, four to a box, in one reconfigurable partition."""

from __future__ import annotations

from dataclasses import dataclass

TILES = 1472
TILE_BYTES = 638_976
IPU_BYTES = TILES * TILE_BYTES
IPUS_PER_BOX = 4
MOST_IPUS = 64
ARCHITECTURE = "ipu2"
CLOCK = "1330MHz"
BOARD_TYPE = "M2000"


@dataclass(frozen=True)
class Device:
    """One IPU, or an aligned group of them that a program can attach to."""

    id: int
    ipus: range


def devices(ipu_count: int) -> list[Device]:
    """Single IPUs first, then groups by rising size."""
    found: list[Device] = []
    size = 1
    while size <= ipu_count:
        for first in range(0, ipu_count, size):
            found.append(Device(len(found), range(first, first + size)))
        size *= 2
    return found


def next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def box_address(ipu: int) -> str:
    # 192.0.2.0/24 is reserved for documentation, so it names no real machine.
    return f"192.0.2.{ipu // IPUS_PER_BOX + 1}"


def box_serial(ipu: int) -> str:
    return f"simulated.{ipu // IPUS_PER_BOX + 1:04d}"


def index_in_box(ipu: int) -> int:
    return IPUS_PER_BOX - 1 - ipu % IPUS_PER_BOX
