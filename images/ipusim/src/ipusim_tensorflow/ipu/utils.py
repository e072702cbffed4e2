"""Helpers that programs call as they start."""

from __future__ import annotations

import tensorflow.compat.v2 as tf

from ipusim_tensorflow import flags
from ipusim_tensorflow.enums import DeviceConnectionType, SelectionOrder
from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.sessions import seeds

__all__ = [
    "DeviceConnectionType",
    "SelectionOrder",
    "move_variable_initialization_to_cpu",
    "reset_ipu_seed",
    "running_on_ipu_model",
]
__getattr__ = other_names(__name__)


def reset_ipu_seed(seed: int) -> None:
    tf.random.set_seed(seed)
    seeds.reset(seed)


def move_variable_initialization_to_cpu(graph: tf.Graph | None = None) -> None:
    """Nothing to do: initializers never need a simulated IPU."""


def running_on_ipu_model() -> bool:
    return flags.read().use_ipu_model
