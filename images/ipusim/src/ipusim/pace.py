"""The warning that an epoch will outlast the session."""

from __future__ import annotations

import statistics
import time
from collections import deque
from collections.abc import Callable

from ipusim import settings
from ipusim.text import duration

SECONDS_BETWEEN_CHECKS = 1.0
STEPS_TO_TRUST = 3
SECONDS_TO_TRUST = 60.0


class Epoch:
    """Times the steps of one pass over a data set. A process gets one warning, however many it makes."""

    warned = False

    def __init__(self, steps: int, clock: Callable[[], float] = time.time) -> None:
        self._steps_left = steps
        self._clock = clock
        self._last_end: float | None = None
        self._last_check = 0.0
        self._recent: deque[float] = deque(maxlen=15)

    def step_done(self) -> str | None:
        """Record a step, and return the warning if it is due."""
        now, previous = self._clock(), self._last_end
        self._last_end = now
        self._steps_left -= 1
        if previous is None or Epoch.warned:  # the first step includes compilation
            return None
        self._recent.append(now - previous)
        trusted = len(self._recent) >= STEPS_TO_TRUST or sum(self._recent) >= SECONDS_TO_TRUST
        if not trusted or now - self._last_check < SECONDS_BETWEEN_CHECKS:
            return None
        self._last_check = now
        deadline = settings.deadline()
        pace = statistics.median(self._recent)
        if deadline is None or self._steps_left <= 0 or now + pace * self._steps_left <= deadline:
            return None
        Epoch.warned = True
        return (
            f"At {pace:.3g} s a step on simulated IPUs, the rest of this epoch needs about "
            f"{duration(pace * self._steps_left)}, "
            f"but the session ends in {duration(max(deadline - now, 0))}. "
            "Use less data, save checkpoints as you go, or extend the session."
        )
