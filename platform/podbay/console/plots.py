"""The geometry of a session's and a deployment's plots, in a square of 100 that the SVG stretches."""

from collections.abc import Callable
from dataclasses import dataclass

from workspaces.models import Session, Traffic
from workspaces.sessions.samples import Reading, readings
from workspaces.wording import counted, size


@dataclass(frozen=True)
class Plot:
    title: str
    latest: str
    top: str  # what the full height stands for
    points: str


def of(session: Session) -> list[Plot]:
    """Make the plots of what a session has used.

    Each is drawn up to its own peak, since a limit far above it would flatten the line.
    """
    seen = readings(session)
    if not seen:
        return []
    plots = [
        _plot("CPU", seen, lambda each: each.cores, 1, lambda cores: counted(round(cores, 2), "core")),
        _plot("Memory", seen, lambda each: each.memory_bytes, 1, size),
        _plot("Disk", seen, lambda each: each.disk_bytes, 1, size),
    ]
    if ipus := session.ipu_count:
        plots.append(
            _plot("Simulated IPUs in use", seen, lambda each: each.ipus_attached, ipus, "{:g}".format)
        )
    return plots


def of_traffic(minutes: list[Traffic]) -> list[Plot]:
    """Make the plots of a deployment's requests and their latency, with a point for each minute."""
    requests, errors = sum(each.requests for each in minutes), sum(each.errors for each in minutes)
    mean_seconds = sum(each.seconds for each in minutes) / (requests or 1)
    slowest = max(each.slowest_seconds for each in minutes)

    def milliseconds(seconds: float) -> str:
        return f"{1000 * seconds:,.0f} ms"

    def plot(
        title: str, summary: str, amounts: list[float], least: float, words: Callable[[float], str]
    ) -> Plot:
        top, step = max(least, *amounts), 100 / len(amounts)
        ys = [100 - 100 * amount / top for amount in amounts]
        points = " ".join(f"{n * step:.1f},{y:.1f} {(n + 1) * step:.1f},{y:.1f}" for n, y in enumerate(ys))
        return Plot(title, summary, words(top), points)

    per_minute = "{:,.0f} a minute".format
    return [
        plot("Requests", f"{requests:,}", [each.requests for each in minutes], 1, per_minute),
        plot("Errors", f"{errors:,}", [each.errors for each in minutes], 1, per_minute),
        plot(
            "Mean latency",
            milliseconds(mean_seconds),
            [each.mean_seconds for each in minutes],
            0.001,
            milliseconds,
        ),
        plot(
            "Slowest", milliseconds(slowest), [each.slowest_seconds for each in minutes], 0.001, milliseconds
        ),
    ]


def _plot(
    title: str,
    seen: list[Reading],
    amount: Callable[[Reading], float],
    least: float,
    words: Callable[[float], str],
) -> Plot:
    top = max(least, *map(amount, seen))
    span = (seen[-1].at - seen[0].at).total_seconds()
    xs = [100 * (each.at - seen[0].at).total_seconds() / (span or 1) for each in seen]
    ys = [100 - 100 * amount(each) / top for each in seen]
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in [*zip(xs, ys, strict=True), (100, ys[-1])])
    return Plot(title, words(amount(seen[-1])), words(top), points)
