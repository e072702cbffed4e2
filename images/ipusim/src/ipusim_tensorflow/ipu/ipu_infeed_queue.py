"""Queues that carry a data set's batches into a compiled loop."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow import graphs, pipelines, placement
from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.sessions import computations, turns

__all__ = ["IPUInfeedQueue"]
__getattr__ = other_names(__name__)


class IPUInfeedQueue:
    def __init__(self, dataset: Any, *, prefetch_depth: int | None = None) -> None:
        computations.require_graph("IPUInfeedQueue")
        specs = tf.nest.flatten(dataset.element_spec)
        for spec in specs:
            if not isinstance(spec, tf.TensorSpec) or not spec.shape.is_fully_defined():
                raise ValueError(
                    f"The data set has a {spec}, and an IPU program is compiled for dense tensors of one "
                    "shape. Pass drop_remainder=True to batch(), and pad other dimensions."
                )
        self.number_of_tuple_elements = len(specs)
        self.dequeued = False
        with tf.init_scope(), placement.in_stage(placement.OWN):
            self._iterator = tf.data.make_initializable_iterator(dataset)
            self.deleter = tf.no_op()  # the session frees the iterator when it closes
        self.initializer = self._iterator.initializer

    def _next_arguments(self, turn: turns.Turn) -> tuple[list[Any], dict[str, Any]]:
        """The next batch. A dictionary is passed by name."""
        self.dequeued = True
        with placement.in_stage(placement.OWN):
            batch = self._iterator.get_next()
        turn.computation.transfers += graphs.transfers("infeed", batch, to_ipu=True, count=turn.times_run())
        return ([], batch) if isinstance(batch, dict) else (pipelines.as_list(batch), {})
