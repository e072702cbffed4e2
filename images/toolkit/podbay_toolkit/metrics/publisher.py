"""Reads a job's metrics beside its command, and publishes them as they change."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.metrics.event_files import EventFiles
from podbay_toolkit.metrics.json_lines import JsonLines
from podbay_toolkit.metrics.series import MAX_METRICS, shortened

MAX_CURVES = 24
PUBLISH_SECONDS = 1
WALK_SHARE = 0.02  # of the time, at most, goes on looking through /outputs


class MetricsReader:
    """Both kinds of file, in one folder of outputs."""

    def __init__(self, outputs: Path) -> None:
        self._lines, self._events = JsonLines(outputs / "metrics.jsonl"), EventFiles(outputs)
        self._next_walk = 0.0

    def read(self, *, is_complete: bool) -> bool:
        """Read a part of what is new, and say whether there was any."""
        with suppress(OSError):
            if self._lines.read(is_complete=is_complete):
                return True
        if self._events.read():
            return True
        if is_complete or time.monotonic() >= self._next_walk:
            began = time.monotonic()
            self._events.look_for_files()
            self._next_walk = began + (time.monotonic() - began) / WALK_SHARE
        return self._events.read()

    def facts(self) -> control.Facts:
        """Give what the agent reads as `Metrics`. Of two with one name, that of metrics.jsonl counts."""
        found = self._lines.series | self._events.series() | self._lines.series
        series = {shortened(name): each for name, each in islice(found.items(), MAX_METRICS)}
        drawn = islice((name for name in series if name not in self._lines.step_names), MAX_CURVES)
        return {
            "last": {name: each.last for name, each in series.items()},
            "curves": {name: series[name].points() for name in drawn},
            "bad_lines": self._lines.bad_lines,
        }


@contextmanager
def metrics_published(outputs: Path) -> Iterator[None]:
    """Publish the metrics while the block runs, and all the rest after it."""
    ended = threading.Event()
    thread = threading.Thread(target=_keep_publishing, args=[MetricsReader(outputs), ended], daemon=True)
    thread.start()
    yield
    ended.set()
    thread.join()


def _keep_publishing(reader: MetricsReader, ended: threading.Event) -> None:
    is_complete = False
    while not is_complete:
        is_complete = ended.wait(PUBLISH_SECONDS)
        has_news, due = False, time.monotonic() + PUBLISH_SECONDS
        while reader.read(is_complete=is_complete):
            has_news = True
            if time.monotonic() > due:
                control.publish("metrics", reader.facts())
                due = time.monotonic() + PUBLISH_SECONDS
        if has_news:
            control.publish("metrics", reader.facts())
