"""The memory budget of an IPU. A front end counts the bytes; this judges and explains them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass

from ipusim import hardware, settings
from ipusim.errors import DoesNotFitError
from ipusim.text import column_widths, mib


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
    def fits(self) -> bool:
        return self.peak <= hardware.IPU_BYTES

    def __str__(self) -> str:
        rows = [
            ["IPU", "Weights", "Gradients", "Optimizer state", "Stashed activations", "Temporaries", "Total"]
        ]
        for ipu, usage in enumerate(self.ipus):
            rows.append([str(ipu), *(f"{size / 2**20:,.1f}" for size in (*astuple(usage), usage.total))])
        widths = column_widths(rows)
        lines = ["  ".join(cell.rjust(width) for cell, width in zip(row, widths)) for row in rows]
        return "\n".join([f"Estimated memory in MiB, of {mib(hardware.IPU_BYTES)} on each IPU:", *lines])


def check(
    estimate: Estimate, alternatives: Callable[[], Iterable[tuple[str, Estimate]]] | None = None
) -> None:
    """Refuse a model that does not fit. `alternatives` gives changes to it, with their estimates."""
    if estimate.fits or settings.disabled("IPUSIM_MEMORY_CHECK"):
        return
    ipu = max(range(len(estimate.ipus)), key=lambda index: estimate.ipus[index].total)
    per_tile = -(-estimate.peak // hardware.TILES)
    changes = alternatives() if alternatives else ()
    remedies = [f"  - {change} ({mib(other.peak)})" for change, other in changes if other.fits]
    if remedies:
        remedies.insert(0, "Any one of these would fit:")
    elif alternatives:
        remedies = ["No change of options would fit. Spread the layers over more IPUs."]
    raise DoesNotFitError(
        "\n".join(
            [
                f"Out of memory on tile {ipu * hardware.TILES}: about {per_tile} bytes used, but tiles have "
                f"{hardware.TILE_BYTES}. IPU {ipu} would need {mib(estimate.peak)}.",
                str(estimate),
                *remedies,
                "This is the simulator's estimate, from the traced graph's tensors spread evenly "
                "over the tiles. It leaves out code and exchange buffers, so hardware needs more. "
                "IPUSIM_MEMORY_CHECK=off runs the model anyway.",
            ]
        )
    )


def may_compile_without_fitting() -> bool:
    return str(settings.engine_options().get("debug.allowOutOfMemory")).lower() == "true"
