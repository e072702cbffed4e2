"""Builds a function into one computation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow import graphs, pipelines, placement
from ipusim_tensorflow.sessions import computations, seeds


def compile(computation: Callable[..., Any], inputs: Sequence[Any], name: str) -> Any:
    arguments = tf.nest.map_structure(tf.convert_to_tensor, list(inputs))
    with computations.building(name) as built:
        returned = computation(*arguments)
        flat = not isinstance(returned, dict) and not any(map(tf.nest.is_nested, pipelines.as_list(returned)))
        effects = [one for one in tf.nest.flatten(returned) if isinstance(one, tf.Operation)]
        if flat or effects:
            returned = [one for one in pipelines.as_list(returned) if not isinstance(one, tf.Operation)]
        tensors = [tf.convert_to_tensor(one) for one in tf.nest.flatten(returned)]
        with placement.in_stage(placement.OWN), tf.control_dependencies([*tensors, *effects]):
            outputs = tf.nest.pack_sequence_as(returned, [tf.identity(one) for one in tensors]) or tf.no_op()
    built.transfers += graphs.transfers("inputs", arguments, to_ipu=True, count=1)
    built.transfers += graphs.transfers("result", tensors, to_ipu=False, count=1)
    seeds.apply(built.operations)
    return outputs
