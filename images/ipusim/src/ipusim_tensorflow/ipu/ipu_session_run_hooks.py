"""Logs tensors from inside an estimator's loop."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow.enums import IPUOutfeedMode
from ipusim_tensorflow.refusals import other_names

from .ipu_outfeed_queue import IPUOutfeedQueue

__all__ = ["IPULoggingTensorHook"]
__getattr__ = other_names(__name__)


class IPULoggingTensorHook(tf.train.SessionRunHook):
    """`every_n_iter` counts loops. With LoggingMode.ALL, it logs every value since it last did."""

    class LoggingMode(enum.Enum):
        ALL = IPUOutfeedMode.ALL
        LAST = IPUOutfeedMode.LAST

    def __init__(
        self,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[Any], str] | None = None,
        logging_mode: LoggingMode = LoggingMode.LAST,
    ) -> None:
        periodic = every_n_iter is not None or every_n_secs is not None
        if not periodic and not at_end:
            raise ValueError("Say when to log, with every_n_iter, every_n_secs or at_end.")
        self._timer = tf.train.SecondOrStepTimer(every_n_secs, every_n_iter) if periodic else None
        self._at_end, self._formatter = at_end, formatter or _format
        self._queue = IPUOutfeedQueue(logging_mode.value)

    def log(self, tensors: Any) -> tf.Operation:
        """An operation that the step must depend on, as by grouping it with the train_op."""
        if not isinstance(tensors, dict):
            tensors = {one.name: one for one in tf.nest.flatten(tensors)}
        return self._queue.enqueue(tensors)

    def begin(self) -> None:
        self._values, self._loops, self._unlogged = self._queue.dequeue(), 0, False

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._unlogged = True
        if self._timer and self._timer.should_trigger_for_step(self._loops):
            self._timer.update_last_triggered_step(self._loops)
            self._log(run_context.session)
        self._loops += 1

    def end(self, session: tf.Session) -> None:
        if self._at_end and self._unlogged:
            self._log(session)

    def _log(self, session: tf.Session) -> None:
        self._unlogged = False
        tf.logging.info("%s", self._formatter(session.run(self._values)))


def _format(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())
