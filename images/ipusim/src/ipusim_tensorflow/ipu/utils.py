"""Helpers that programs call as they start."""

from __future__ import annotations

import tensorflow as tf

from ipusim_tensorflow import flags
from ipusim_tensorflow.refusals import other_names

__all__ = ["reset_ipu_seed", "running_on_ipu_model"]
__getattr__ = other_names(__name__)


def reset_ipu_seed(seed: int) -> None:
    tf.random.set_seed(seed)


def running_on_ipu_model() -> bool:
    return flags.read().use_ipu_model
