"""The memory budget of an IPU. A front end counts the bytes; this judges and explains them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import TypeVar

from ipusim import hardware, settings
from ipusim.errors import DoesNotFitError
from ipusim.text import column_widths, mib

Tensor = TypeVar("Tensor", bound=Hashable)

KINDS = ("Weights", "Gradients", "Optimizer state", "Stashed activations", "Temporaries")


@dataclass
class Usage:
    """Estimated bytes on one IPU."""

    weights: int = 0
    gradients: int = 0
    optimizer_state: int = 0
    stashed_activations: int = 0
    temporaries: int = 0

    @property
    def total(self) -> int:
        return sum(astuple(self))


@dataclass
class Estimate:
    """The usage of each IPU of one replica."""

    ipus: list[Usage]

    @property
    def peak(self) -> int:
        return max(usage.total for usage in self.ipus)

    @property
    def fullest(self) -> int:
        return [usage.total for usage in self.ipus].index(self.peak)

    @property
    def fits(self) -> bool:
        return self.peak <= hardware.IPU_BYTES

    def __str__(self) -> str:
        rows = [["IPU", *KINDS, "Total"]]
        for ipu, usage in enumerate(self.ipus):
            rows.append([str(ipu), *(f"{size / 2**20:,.1f}" for size in (*astuple(usage), usage.total))])
        widths = column_widths(rows)
        lines = ["  ".join(cell.rjust(width) for cell, width in zip(row, widths)) for row in rows]
        return "\n".join([f"Estimated memory in MiB, of {mib(hardware.IPU_BYTES)} on each IPU:", *lines])


def live_bytes(uses: Sequence[Iterable[Tensor]], size: Callable[[Tensor], int]) -> list[int]:
    """What exists while each operation runs, given the tensors that each makes or reads."""
    first: dict[Tensor, int] = {}
    last: dict[Tensor, int] = {}
    for position, tensors in enumerate(uses):
        for tensor in tensors:
            first.setdefault(tensor, position)
            last[tensor] = position
    change = [0] * (len(uses) + 1)
    for tensor, position in first.items():
        change[position] += size(tensor)
        change[last[tensor] + 1] -= size(tensor)
    return list(itertools.accumulate(change[:-1]))


def remedies(alternatives: Iterable[tuple[str, Estimate]]) -> list[str]:
    return [f"{change} ({mib(other.peak)})" for change, other in alternatives if other.fits]


def check(
    estimate: Estimate, alternatives: Callable[[], Iterable[tuple[str, Estimate]]] | None = None
) -> None:
    """Refuse a model that does not fit. `alternatives` gives changes to it, with their estimates."""
    if estimate.fits or settings.disabled("IPUSIM_MEMORY_CHECK"):
        return
    ipu = estimate.fullest
    per_tile = -(-estimate.peak // hardware.TILES)
    advice = [f"  - {remedy}" for remedy in remedies(alternatives() if alternatives else ())]
    if advice:
        advice.insert(0, "Any one of these would fit:")
    else:
        advice = [
            f"{'No change of options would fit. ' * bool(alternatives)}Spread the layers over more IPUs."
        ]
    raise DoesNotFitError(
        "\n".join(
            [
                f"Out of memory on tile {ipu * hardware.TILES}: about {per_tile} bytes used, but tiles have "
                f"{hardware.TILE_BYTES}. IPU {ipu} would need {mib(estimate.peak)}.",
                str(estimate),
                *advice,
                "This is the simulator's estimate, from the traced graph's tensors spread evenly "
                "over the tiles. It leaves out code and exchange buffers, so hardware needs more. "
                "IPUSIM_MEMORY_CHECK=off runs the model anyway.",
            ]
        )
    )


def may_compile_without_fitting() -> bool:
    return str(settings.engine_options().get("debug.allowOutOfMemory")).lower() == "true"
