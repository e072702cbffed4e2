"""Follows metrics.jsonl, which has a JSON object on each line."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from podbay_toolkit.metrics.series import SeriesByName

STEP_NAMES = ("step", "global_step", "_step", "iteration", "epoch")  # the first that a line has is its step
BLOCK_BYTES = 2**20  # and the longest line
_REMEMBERED_BYTES = 256


class JsonLines:
    """Reads what has been added to the file, and begins again if it was rewritten."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._begin()

    def _begin(self) -> None:
        self.series = SeriesByName()
        self.step_names: set[str] = set()
        self.bad_lines = 0
        self._offset = 0
        self._last_read = b""
        self._in_long_line = False

    def read(self, *, is_complete: bool) -> bool:
        """Read a block, and say whether there was one. A last line needs its end, unless `is_complete`."""
        if not self._file.is_file():
            return False
        with self._file.open("rb") as file:
            file.seek(self._offset - len(self._last_read))
            if file.read(len(self._last_read)) != self._last_read:
                self._begin()
                file.seek(0)
            block = file.read(BLOCK_BYTES)
        if not is_complete or len(block) == BLOCK_BYTES:
            whole_lines = block[: block.rfind(b"\n") + 1]
            block = whole_lines or (block if len(block) == BLOCK_BYTES else b"")
        self._offset += len(block)
        self._last_read = (self._last_read + block)[-_REMEMBERED_BYTES:]
        for line in block.splitlines()[self._in_long_line :]:
            if line.strip():
                self._take(line)
        if block:
            self._in_long_line = not block.endswith(b"\n")
        return bool(block)

    def _take(self, line: bytes) -> None:
        try:
            entry = json.loads(line, parse_int=float)
            numbers = dict(_numbers(entry)) if isinstance(entry, dict) else None
        except (ValueError, RecursionError):
            numbers = None
        if numbers is None:
            self.bad_lines += 1
            return
        step = None
        for name in STEP_NAMES:
            if name in numbers and math.isfinite(numbers[name]):
                step = numbers[name]
                self.step_names.add(name)
                break
        for name, value in numbers.items():
            self.series.add(name, step, value)


def _numbers(entry: dict[str, object], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Find an object's numbers. One in an inner object is called outer/inner."""
    for name, value in entry.items():
        if isinstance(value, float):
            yield prefix + name, value
        elif isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}/")
