"""A session's log, kept on disk and sent to the control plane piece by piece."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from workspaces.protocol import MAX_LOG, MAX_LOG_CHUNK, LogChunk

SHORTEST_HIDDEN = 8
CUT = "\n[The log is cut here: it reached its limit.]\n"


class SessionLog:
    """Masks secrets, and cuts the log at its limit."""

    def __init__(self, file: Path, secrets: Iterable[str] = ()) -> None:
        self._file = file
        # By line, since a log arrives by line. Viewers read logs, and may not read secrets.
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._secrets = sorted(
            (line for line in lines if len(line) >= SHORTEST_HIDDEN), key=len, reverse=True
        )
        self._lock = threading.Lock()
        # After a restart all of it is sent again, which its offsets make harmless.
        self._unsent = file.read_bytes().decode(errors="replace") if file.exists() else ""
        self._sent = 0

    def __len__(self) -> int:
        with self._lock:
            return self._sent + len(self._unsent)

    def masked(self, text: str) -> str:
        """Replace the session's secrets in a text."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def append(self, text: str) -> None:
        """Add text. On a full disk it is still sent, though not kept."""
        text = self.masked(text)
        with self._lock:
            room = MAX_LOG - len(CUT) - self._sent - len(self._unsent)
            if room < 0 or not text:
                return
            text = text if len(text) <= room else text[:room] + CUT
            self._unsent += text
            with suppress(OSError), self._file.open("ab") as file:
                file.write(text.encode(errors="replace"))

    def next_chunk(self) -> tuple[LogChunk | None, bool]:
        """Give what to send now, and say whether more follows."""
        with self._lock:
            chunk = LogChunk(offset=self._sent, text=self._unsent[:MAX_LOG_CHUNK]) if self._unsent else None
            return chunk, len(self._unsent) > MAX_LOG_CHUNK

    def mark_delivered(self, chunk: LogChunk) -> None:
        """Note that the control plane has this chunk."""
        with self._lock:
            self._unsent = self._unsent[len(chunk.text) :]
            self._sent += len(chunk.text)
