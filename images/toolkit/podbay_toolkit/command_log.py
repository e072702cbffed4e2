"""What a job's or a deployment's command prints, kept within the log's limit."""

from contextlib import suppress
from pathlib import Path

HEAD_BYTES = 800_000
TAIL_BYTES = 100_000
LAST_LINES_BYTES = 4000
SET_UP_BYTES = 50_000  # that may come before the head without shortening it


class Log:
    """A command's output. Past the limit only the end is kept, for that is where the error is."""

    def __init__(self, file: Path) -> None:
        self._file = file.open("ab", buffering=0)
        self._room = max(0, HEAD_BYTES - max(0, self._file.tell() - SET_UP_BYTES))
        self._tail = b""
        self._left_out = 0
        self._at_line_start = True

    def add(self, data: bytes) -> None:
        """Take what the command has printed."""
        if not self._tail:
            shown = data if len(data) <= self._room else data[: data.rfind(b"\n", 0, self._room) + 1]
            self._room -= len(shown)
            self._write(shown)
            if data := data[len(shown) :]:
                self.say("[The log has reached its limit. Its last part follows when the command has ended.]")
        self._left_out += max(0, len(self._tail) + len(data) - TAIL_BYTES)
        self._tail = (self._tail + data)[-TAIL_BYTES:]

    def say(self, line: str) -> None:
        """Write a line of Podbay's own."""
        self._end_line()
        self._write(f"{line}\n".encode(errors="replace"))

    def show_last_lines(self) -> None:
        """Write a little of the end that is held back, as when the command has crashed and will run again."""
        if self._tail:
            self.say("[The last lines were:]")
            self._write(self._tail[-LAST_LINES_BYTES:].partition(b"\n")[2])

    def close(self) -> None:
        """Write the end that was held back."""
        if self._left_out:
            broken = self._tail.find(b"\n") + 1
            self.say(f"[{self._left_out + broken:,} bytes are left out here.]")
            self._tail = self._tail[broken:]
        self._write(self._tail)
        self._end_line()

    def _end_line(self) -> None:
        if not self._at_line_start:
            self._write(b"\n")

    def _write(self, data: bytes) -> None:
        if data:
            self._at_line_start = data.endswith(b"\n")
            with suppress(OSError):  # a full disk must not end the command
                self._file.write(data)
