"""The other instances of a poprun run, with which a model shares its weights and gradients."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorflow.compat.v2 as tf
from keras.utils import losses_utils

from ipusim import messages
from ipusim_tensorflow import system
from ipusim_tensorflow.patching import wrapped


def summed(gradients: list[tf.Tensor]) -> list[tf.Tensor]:
    def exchange(*own: np.ndarray) -> list[np.ndarray]:
        # Every instance adds in the same order, so their weights stay equal to the last bit.
        everyones = messages.channel("gradients").all_gather("a training step", own)
        return [np.sum(parts, axis=0) for parts in zip(*everyones)]

    sums = tf.nest.flatten(tf.numpy_function(exchange, gradients, [one.dtype for one in gradients]))
    return [tf.ensure_shape(total, like.shape) for total, like in zip(sums, gradients)]


def start_alike(model: Any) -> None:
    """Give every instance the first one's weights."""
    with system.translated():
        model.set_weights(messages.channel("gradients").broadcast("fit", model.get_weights(), 0))


def dividing_the_loss(replicas: int) -> AbstractContextManager[None]:
    """Within this, Keras scales its loss as it does in a strategy with that many replicas in sync."""

    def scale(original: Callable[..., Any], loss: tf.Tensor) -> tf.Tensor:
        return loss / replicas

    return wrapped(losses_utils, "scale_loss_for_distribution", scale)
