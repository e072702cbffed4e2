"""Queues that carry tensors out of a compiled loop."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v2 as tf

from ipusim_tensorflow import scopes
from ipusim_tensorflow.enums import IPUOutfeedMode
from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.sessions.outfeeds import Outfeed

__all__ = ["IPUOutfeedMode", "IPUOutfeedQueue"]
__getattr__ = other_names(__name__)


class IPUOutfeedQueue:
    def __init__(self, outfeed_mode: IPUOutfeedMode | None = None, *, buffer_depth: int = 3) -> None:
        self._only_last = IPUOutfeedMode(outfeed_mode or IPUOutfeedMode.ALL) is IPUOutfeedMode.LAST
        self._specs: Any = None
        self._replicas = 1
        self._function: Any = None
        # Replicas enqueue in turn.
        self._rows: deque[list[np.ndarray]] = deque()
        # In TensorFlow 1's style, the session keeps the rows.
        self._in_session: Outfeed | None = None

    @property
    def enqueued(self) -> bool:
        """Inside a function, whether that function enqueues. Keras calls a layer for several of them."""
        if tf.inside_function():
            return self._function is _function_being_traced()
        return self._specs is not None or self._in_session is not None

    @tf.autograph.experimental.do_not_convert
    def enqueue(self, tensors: Any) -> Any:
        if tf.executing_eagerly():
            raise RuntimeError("enqueue belongs inside a tf.function or a Keras model that runs on the IPU.")
        if not tf.inside_function():
            if self._in_session:
                raise ValueError("An outfeed queue can be enqueued in one place only. Use another queue.")
            self._in_session = Outfeed(tensors, only_last=self._only_last)
            return self._in_session.enqueue
        tensors = tf.nest.map_structure(tf.convert_to_tensor, tensors)
        specs = tf.nest.map_structure(lambda one: tf.TensorSpec(one.shape, one.dtype), tensors)
        if self._rows and (specs, scopes.replicas.get()) != (self._specs, self._replicas):
            raise ValueError(f"This queue still holds {self._specs}. Dequeue them, or use another queue.")
        self._specs, self._replicas = specs, scopes.replicas.get()
        self._function = _function_being_traced()
        return tf.numpy_function(self._put, tf.nest.flatten(tensors), [])

    def _put(self, *arrays: np.ndarray) -> None:
        self._rows.append([np.array(array) for array in arrays])
        if self._only_last and len(self._rows) > self._replicas:
            self._rows.popleft()

    def _take(self, steps: int) -> Any:
        """The tensors of the oldest steps, stacked. With replicas, those are the second dimension."""
        rows = [self._rows.popleft() for _ in range(steps * self._replicas)]
        leading = [steps, self._replicas] if self._replicas > 1 else [steps]
        columns = []
        for index, spec in enumerate(tf.nest.flatten(self._specs)):
            shape = rows[0][index].shape if rows else [size or 0 for size in spec.shape]
            column = np.array([row[index] for row in rows], spec.dtype.as_numpy_dtype)
            columns.append(tf.constant(column.reshape([*leading, *shape])))
        return tf.nest.pack_sequence_as(self._specs, columns)

    def dequeue(self) -> Any:
        if not self.enqueued:
            raise ValueError("Nothing was ever enqueued. Run the function that calls enqueue first.")
        if self._in_session:
            return self._in_session.dequeue()
        if not self._only_last:
            return self._take(len(self._rows) // self._replicas)
        if not self._rows:
            raise ValueError("The queue is empty. Run the function that calls enqueue again.")
        return next(iter(self))

    def __iter__(self) -> Iterator[Any]:
        while len(self._rows) >= self._replicas:
            yield tf.nest.map_structure(lambda stacked: stacked[0], self._take(1))


def _function_being_traced() -> Any:
    graph = tf.compat.v1.get_default_graph()
    while graph.outer_graph.building_function:
        graph = graph.outer_graph
    return graph
