"""The geometry of the usage chart. It is in percent, so that the SVG stretches and its text does not."""

import math
from dataclasses import dataclass

from podbay.administration.usage import Row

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


def _round_up(amount: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(amount))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= amount)
