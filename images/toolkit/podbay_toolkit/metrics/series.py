"""The values of metrics over time, in bounded memory."""

import math

MAX_METRICS = 200
MAX_POINTS = 250
MAX_NAME_BYTES = 100


class Series:
    """Keeps evenly spaced points of one metric, and its last."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, float]] = []
        self._stride = 1
        self._count = 0
        self._last = (0.0, math.nan)

    def add(self, step: float | None, value: float) -> None:
        """Add a value. With no step, its number stands for one."""
        self._last = (self._count + 1 if step is None else step, value)
        if self._count % self._stride == 0:
            self._kept.append(self._last)
            if len(self._kept) == MAX_POINTS:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._count += 1

    @property
    def last(self) -> float | None:
        """The last value, or None if that is NaN or infinite."""
        return self._last[1] if math.isfinite(self._last[1]) else None

    def points(self) -> list[tuple[float, float | None]]:
        """Give the curve, rounded so that it is short to send."""
        points = self._kept if self._kept[-1] is self._last else [*self._kept, self._last]
        return [
            (_rounded(step, 10), _rounded(value, 7) if math.isfinite(value) else None)
            for step, value in points
        ]


class SeriesByName(dict[str, Series]):
    """The metrics of one file or folder, in the order in which they first appeared."""

    def add(self, name: str, step: float | None, value: float) -> None:
        """Add a value, unless it would be one metric too many."""
        if name not in self and name and len(self) < MAX_METRICS:
            self[name] = Series()
        if series := self.get(name):
            series.add(step, value)


def shortened(name: str) -> str:
    """Fit a name to its limit. It keeps the end, in which long names differ."""
    return name.encode(errors="replace")[-MAX_NAME_BYTES:].decode(errors="ignore")


def _rounded(number: float, digits: int) -> float:
    rounded = float(f"{number:.{digits}g}")
    return rounded if math.isfinite(rounded) else number
