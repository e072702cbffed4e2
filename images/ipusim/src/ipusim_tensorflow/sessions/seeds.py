"""The seed of the IPUs' random numbers, which a program may set before or after it builds its graph."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from ipusim_tensorflow.sessions import computations, dependencies

_seed: int | None = None


def reset(seed: int) -> None:
    global _seed
    _seed, graph = seed, tf.get_default_graph()
    operations = [one for computation in computations.of(graph) for one in computation.operations]
    if vars(graph).get("_has_run") and _random(operations):
        raise NotImplementedError(
            "Seeding a graph that a session has run is not simulated. Call reset_ipu_seed before the "
            "first Session.run."
        )
    apply(operations)


def apply(operations: Iterable[tf.Operation]) -> None:
    if _seed is None:
        return
    for operation in _random(operations):
        operation._set_attr("seed", tf.AttrValue(i=_seed))
        operation._set_attr("seed2", tf.AttrValue(i=operation._id))


def _random(operations: Iterable[tf.Operation]) -> list[tf.Operation]:
    """Without those of the variables' first values, which are the host's."""
    on_host = set(dependencies.needed_by(one.initializer for one in tf.global_variables()))
    return [one for one in operations if one not in on_host and "seed2" in one.node_def.attr]
