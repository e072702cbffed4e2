"""The geometry of the charts. It is in percent, so that an SVG stretches and its text does not."""

import math
from dataclasses import dataclass

from podbay.administration.usage import Row
from workspaces.models import FleetSample

GRID_LINES = 4
_BAR_SHARE = 0.8


@dataclass(frozen=True)
class Bar:
    row: Row
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    grid: list[tuple[float, str]]  # each line's y, and its label


def draw(days: list[Row]) -> Chart:
    """Lay out a bar for each day, under round grid lines."""
    peak = max(day.ipu_hours for day in days) or 1
    step = _round_up(peak / GRID_LINES)
    lines = math.ceil(peak / step)
    slot = 100 / len(days)
    bars = []
    for index, day in enumerate(days):
        height = 100 * day.ipu_hours / (lines * step)
        x = slot * (index + (1 - _BAR_SHARE) / 2)
        bars.append(Bar(day, *(round(each, 3) for each in (x, 100 - height, slot * _BAR_SHARE, height))))
    return Chart(bars, [(round(100 - 100 * n / lines, 3), f"{n * step:g}") for n in range(lines + 1)])


@dataclass(frozen=True)
class Areas:
    series: dict[str, str]  # the points of each one's upper edge
    top: int


def over_time(samples: list[FleetSample], names: list[str], top: int = 0) -> Areas:
    """Lay out some of the samples' fields, from the first sample to the last."""
    top = max(1, top, *(getattr(sample, name) for sample in samples for name in names))
    span = (samples[-1].at - samples[0].at).total_seconds()
    xs = [100 * (sample.at - samples[0].at).total_seconds() / (span or 1) for sample in samples]

    def edge(name: str) -> str:
        ys = [100 - 100 * getattr(sample, name) / top for sample in samples]
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in [*zip(xs, ys, strict=True), (100, ys[-1])])

    return Areas({name: edge(name) for name in names}, top)


def _round_up(amount: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(amount))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= amount)
