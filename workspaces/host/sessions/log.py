"""A session's set-up log, kept on disk and sent to the control plane piece by piece."""

import threading
from contextlib import suppress
from pathlib import Path

from workspaces.protocol import MAX_LOG, MAX_LOG_CHUNK, LogChunk

CUT = "\n[The log is cut here: it reached its limit.]\n"


class SessionLog:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = threading.Lock()
        # After a restart all of it is sent again, which its offsets make harmless.
        self._unsent = file.read_bytes().decode(errors="replace") if file.exists() else ""
        self._sent = 0

    def append(self, text: str) -> None:
        with self._lock:
            room = MAX_LOG - len(CUT) - self._sent - len(self._unsent)
            if room < 0 or not text:
                return
            text = text if len(text) <= room else text[:room] + CUT
            self._unsent += text
            with suppress(OSError), self._file.open("ab") as file:
                file.write(text.encode(errors="replace"))

    def next_chunk(self) -> tuple[LogChunk | None, bool]:
        """What to send now, and whether more follows."""
        with self._lock:
            chunk = LogChunk(offset=self._sent, text=self._unsent[:MAX_LOG_CHUNK]) if self._unsent else None
            return chunk, len(self._unsent) > MAX_LOG_CHUNK

    def delivered(self, chunk: LogChunk) -> None:
        with self._lock:
            self._unsent = self._unsent[len(chunk.text) :]
            self._sent += len(chunk.text)
