"""Loops that run on the IPUs. A body gets the loop's state, and then a batch from the infeed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.sessions import turns

__all__ = ["repeat", "while_loop"]
__getattr__ = other_names(__name__)


def repeat(n: Any, body: Callable[..., Any], inputs: Any = None, infeed_queue: Any = None) -> Any:
    return turns.repeat("loops.repeat", n, body, inputs, infeed_queue)


def while_loop(
    condition: Callable[..., Any],
    body: Callable[..., Any],
    inputs: Any = None,
    infeed_queue: Any = None,
    maximum_iterations: Any = None,
) -> Any:
    """With replicas, the first one's `condition` decides for all."""

    def goes_on(iteration: tf.Tensor, state: Any) -> Any:
        within = True if maximum_iterations is None else iteration < maximum_iterations
        return tf.logical_and(within, condition(*state))

    return turns.loop("loops.while_loop", goes_on, body, inputs, infeed_queue)
