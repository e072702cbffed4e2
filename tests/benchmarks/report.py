"""Samples, and the Markdown table that they become."""

from dataclasses import dataclass, field
from statistics import median

HEADER = "| Measure | Podbay | The peer | Ratio | Target | Met |\n|---|---|---|---|---|---|"


@dataclass
class Row:
    """The target is `at_most` or `at_least` times the peer's median, or `limit` in the row's own unit."""

    measure: str
    unit: str
    ours: list[float] = field(default_factory=list)
    peers: list[float] = field(default_factory=list)
    at_most: float | None = None
    at_least: float | None = None
    limit: float | None = None

    def __str__(self):
        ratio = median(self.ours) / median(self.peers) if self.peers and median(self.peers) > 0 else None
        target, met = "", None
        if self.at_most is not None:
            target, met = f"≤ {self.at_most:g} ×", ratio <= self.at_most
        elif self.at_least is not None:
            target, met = f"≥ {self.at_least:g} ×", ratio >= self.at_least
        elif self.limit is not None:
            target, met = f"≤ {self.limit:g} {self.unit}".strip(), max(self.ours) <= self.limit
        cells = [
            f"{self.measure} (n = {len(self.ours)})",
            self._summary(self.ours),
            self._summary(self.peers),
            "" if ratio is None else f"{ratio:.2f} ×",
            target,
            {None: "", True: "yes", False: "**no**"}[met],
        ]
        return f"| {' | '.join(cells)} |"

    def _summary(self, samples):
        if not samples:
            return ""
        middle = f"{_number(median(samples))} {self.unit}".strip()
        return f"{middle} ({_number(min(samples))}–{_number(max(samples))})"


def _number(value):
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 10 else f"{value:.2f}"
