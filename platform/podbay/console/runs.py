"""A job's runs as its page compares them: a table, and a chart in a square of 100 that the SVG stretches."""

import math
from dataclasses import dataclass
from itertools import groupby

from podbay.web import run_tables
from workspaces.models import Curve, Job, Status, Worker

COLOURS = 8  # for the table's first runs; the others are grey
MOST_POINTS = 12_000  # of all curves together

Points = list[tuple[float, float | None]]


@dataclass(frozen=True)
class Heading:
    title: str
    order: str  # "ascending", "descending" or blank
    next_sort: str


@dataclass(frozen=True)
class Row:
    worker: Worker
    cells: list[str]
    colour: int | None


@dataclass(frozen=True)
class Chart:
    metric: str
    lines: list[tuple[Row, str]]  # each with its SVG path, the table's first run last, and so on top
    grid: list[tuple[float, str]]  # each line's y, and its label
    first_step: str
    last_step: str


@dataclass(frozen=True)
class Comparison:
    sort: str
    headings: list[Heading]
    rows: list[Row]
    metrics: list[str]  # that have curves
    chart: Chart | None

    @property
    def any_failed(self) -> bool:
        return any(row.worker.status == Status.FAILED for row in self.rows)


def compare(job: Job, sort: str, metric: str) -> Comparison | None:
    """Lay out a sweep's runs, or those of any job that has metrics. An unknown name is passed over."""
    if not (columns := run_tables.columns_of(job)):
        return None
    if not any(sort in (column.key, f"-{column.key}") for column in columns):
        sort = ""
    headings = [
        Heading(
            column.key,
            {column.key: "ascending", f"-{column.key}": "descending"}.get(sort, ""),
            f"-{column.key}" if sort == column.key else column.key,
        )
        for column in columns
    ]
    ordered = run_tables.sorted_runs(job, sort)
    colours = {
        worker: colour
        for colour, worker in enumerate(sorted(ordered[:COLOURS], key=lambda each: each.number))
    }
    rows = [
        Row(each, [_cell(column.value_of(each)) for column in columns], colours.get(each)) for each in ordered
    ]
    curves = Curve.objects.filter(worker__job=job)
    metrics = sorted(curves.values_list("name", flat=True).distinct())
    if metric not in metrics:
        metric = next((name for name in metrics if "loss" in name), metrics[0] if metrics else "")
    points = dict(curves.filter(name=metric).values_list("worker", "points"))
    return Comparison(sort, headings, rows, metrics, _draw(metric, rows, points))


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return "NaN" if math.isnan(value) else f"{value:.6g}"
    return "" if value is None else str(value)


def _draw(metric: str, rows: list[Row], curves: dict[int, Points]) -> Chart | None:
    finite = [(step, value) for points in curves.values() for step, value in points if value is not None]
    if not finite:
        return None
    across, up = (_Scale(min(axis), max(axis)) for axis in zip(*finite, strict=True))
    stride = math.ceil(len(finite) / MOST_POINTS)

    def path(points: Points) -> str:
        """Draw a line for each stretch between NaNs. A stretch of one point comes out as a dot."""
        stretches = groupby([*points[:-1:stride], *points[-1:]], key=lambda point: point[1] is not None)
        return "".join(
            "M"
            + " ".join(f"{across.at(step):.2f},{100 - up.at(value or 0):.2f}" for step, value in stretch)
            + "h0"
            for is_finite, stretch in stretches
            if is_finite
        )

    lines = [(row, path(curves[row.worker.pk])) for row in reversed(rows) if row.worker.pk in curves]
    grid = [(100.0 - percent, f"{up.value_at(percent):.4g}") for percent in (0, 25, 50, 75, 100)]
    return Chart(metric, lines, grid, f"{across.low:.10g}", f"{across.high:.10g}")


@dataclass(frozen=True)
class _Scale:
    """Maps a range to 0 to 100. It works with halves, whose difference cannot overflow."""

    low: float
    high: float

    def at(self, value: float) -> float:
        span = self.high / 2 - self.low / 2
        return (value / 2 - self.low / 2) / span * 100 if span else 50

    def value_at(self, percent: float) -> float:
        return self.low * (1 - percent / 100) + self.high * (percent / 100)
