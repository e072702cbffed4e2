"""A job's metrics and provenance, on their way to the control plane."""

import threading
import time

from workspaces.protocol import Results

PER_REPORT = 8  # sessions whose results one report carries, so that it stays within the limit on a body


class LatestResults:
    """Remembers what the sandbox last said, and whether the control plane has it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest = Results()
        self.unsent_since: float | None = None

    def update(self, results: Results) -> None:
        with self._lock:
            if results != self._latest and results != Results():  # as a message that is missing reads
                self._latest = results
                self.unsent_since = self.unsent_since or time.monotonic()

    def unsent(self) -> Results | None:
        with self._lock:
            return self._latest if self.unsent_since else None

    def mark_delivered(self, results: Results) -> None:
        with self._lock:
            self.unsent_since = None if results is self._latest else time.monotonic()
