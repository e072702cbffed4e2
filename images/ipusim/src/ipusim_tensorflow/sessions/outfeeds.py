"""An outfeed queue's rows, kept in the session. A row is what one replica enqueued."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow import graphs, placement
from ipusim_tensorflow.sessions import computations, turns

CALLER = "IPUOutfeedQueue.enqueue"


class Outfeed:
    def __init__(self, tensors: Any, *, only_last: bool) -> None:
        """Builds `enqueue`, the operation that enqueues `tensors`."""
        computation, turn = computations.current(CALLER), turns.current.get()
        self._structure = tf.nest.map_structure(tf.convert_to_tensor, tensors)
        self._like, self._replicas = tf.nest.flatten(self._structure), computation.replicas
        self._only_last = only_last
        count = turn.times_run() if turn and not only_last else 1
        computation.transfers += graphs.transfers("outfeed", self._structure, to_ipu=False, count=count)
        with placement.in_stage(placement.OWN):
            self._rows = _LastRows(self._like, self._replicas) if only_last else _AllRows(self._like)
            if turn:
                turn.pooled.update(self._rows.handles)
            rows = [tf.expand_dims(one, 0) for one in self._like]
            if turns.of_own_replica(CALLER) is None:
                rows = [tf.repeat(one, self._replicas, axis=0) for one in rows]
            self.enqueue = self._rows.put(rows)

    def dequeue_rows(self) -> Any:
        """All the rows, with no dimension for the replicas."""
        with placement.in_stage(placement.OWN):
            return tf.nest.pack_sequence_as(self._structure, self._rows.take(1))

    def dequeue(self) -> Any:
        def by_replica(rows: tf.Tensor) -> tf.Tensor:
            shape = tf.shape(rows)
            steps = [] if self._only_last else [[shape[0] // self._replicas]]
            replicas = tf.repeat([self._replicas], tf.cast(self._replicas > 1, tf.int32))
            return tf.reshape(rows, tf.concat([*steps, replicas, shape[1:]], 0))

        with placement.in_stage(placement.OWN):
            taken = self._rows.take(self._replicas)
            return tf.nest.pack_sequence_as(self._structure, [by_replica(rows) for rows in taken])


class _AllRows:
    def __init__(self, like: list[tf.Tensor]) -> None:
        for one in like:
            if not one.shape.is_fully_defined():
                raise ValueError(
                    f"{one.name} has the shape {one.shape}, and an outfeed needs a fixed one. Give the "
                    "inputs whole shapes, or state it with tf.ensure_shape."
                )
        self.handles: list[tf.Operation] = []
        with tf.init_scope():
            self._queue = tf.FIFOQueue(-1, [one.dtype for one in like], [one.shape for one in like])

    def put(self, rows: list[tf.Tensor]) -> tf.Operation:
        return self._queue.enqueue_many(rows)

    def take(self, multiple: Any) -> list[tf.Tensor]:
        # Another thread may be running the loop, and be part of the way through the replicas.
        return tf.nest.flatten(self._queue.dequeue_many(self._queue.size() // multiple * multiple))


class _LastRows:
    def __init__(self, like: list[tf.Tensor], replicas: tf.Tensor) -> None:
        self._variables = [turns.scratch_variable(one.dtype) for one in like]
        self.handles = [one.handle.op for one in self._variables]
        self._replicas = replicas

    def put(self, rows: list[tf.Tensor]) -> tf.Operation:
        def keep(variable: Any, new: tf.Tensor) -> tf.Operation:
            held = tf.cond(variable.is_initialized(), variable.value, lambda: new[:0])
            return variable.assign(tf.concat([held, new], 0)[-self._replicas :], read_value=False)

        return tf.group([keep(*pair) for pair in zip(self._variables, rows)])

    def take(self, multiple: Any) -> list[tf.Tensor]:
        advice = "The outfeed queue is empty. Run the computation that fills it first."
        with tf.control_dependencies([tf.Assert(self._variables[0].is_initialized(), [advice])]):
            return [variable.value() for variable in self._variables]
