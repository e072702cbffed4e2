"""A job's runs side by side: as a table of parameters and metrics, and as curves."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from django.http import HttpResponse

from podbay.web.spreadsheets import csv_response
from workspaces.errors import Invalid
from workspaces.models import Curve, Job, Worker


@dataclass(frozen=True)
class Column:
    key: str  # its name, but for a parameter that has a metric's name too
    name: str
    is_metric: bool

    def value_of(self, worker: Worker) -> object:
        """Give a run's cell: None if it has none, and NaN for a metric that was not finite."""
        if not self.is_metric:
            value = worker.parameters[self.name]
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        value = worker.metrics.get(self.name)
        return math.nan if value is None and self.name in worker.metrics else value


def columns_of(job: Job) -> list[Column]:
    """List the swept parameters, and then every metric that any run has."""
    metrics = sorted({name for worker in job.workers.all() for name in worker.metrics})
    swept = job.plan.grid.sweep if job.plan.grid else {}
    return [
        *(Column(f"--{name}" if name in metrics else name, name, is_metric=False) for name in swept),
        *(Column(name, name, is_metric=True) for name in metrics),
    ]


def sorted_runs(job: Job, sort: str) -> list[Worker]:
    """Sort by a column's key, descending after a minus. Runs with no value, or with NaN, always come last."""
    workers, by_key = list(job.workers.all()), {column.key: column for column in columns_of(job)}
    if not sort:
        return workers
    if not (column := by_key.get(sort) or by_key.get(sort.removeprefix("-"))):
        detail, remedy = "No run has that metric or parameter.", f"Choose one of: {', '.join(by_key)[:1000]}."
        raise Invalid("unknown_metric", detail, remedy, field="sort")
    ranks = {worker: _rank(column.value_of(worker)) for worker in workers}
    ranked = sorted(
        (each for each in workers if ranks[each]),
        key=lambda each: ranks[each] or (),
        reverse=sort != column.key,
    )
    return ranked + [each for each in workers if not ranks[each]]


def runs_csv(job: Job, sort: str = "") -> HttpResponse:
    columns = columns_of(job)
    rows = (
        [each.number, each.status, *(column.value_of(each) for column in columns)]
        for each in sorted_runs(job, sort)
    )
    return csv_response(f"{job.name}-runs.csv", ["run", "status", *(column.key for column in columns)], rows)


def curves_csv(job: Job) -> HttpResponse:
    def rows() -> Iterator[tuple[object, ...]]:
        curves = Curve.objects.filter(worker__job=job).order_by("worker__number", "name")
        for number, name, points in curves.values_list("worker__number", "name", "points").iterator(100):
            for step, value in points:
                yield number, name, f"{step:.10g}", math.nan if value is None else value

    return csv_response(f"{job.name}-curves.csv", ["run", "metric", "step", "value"], rows())


def _rank(value: object) -> tuple[int, float, str] | None:
    """Order numbers, and text that is one, before other text."""
    if value is None:
        return None
    with suppress(ValueError):
        return None if math.isnan(number := float(str(value))) else (0, number, "")
    return 1, 0, str(value)
