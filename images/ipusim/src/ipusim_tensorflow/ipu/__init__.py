"""tensorflow.python.ipu on simulated IPUs."""

import importlib as _importlib

from ipusim_tensorflow.refusals import other_names as _other_names

from . import config, gradient_accumulation, ipu_outfeed_queue, ipu_strategy, ops, serving, utils
from .ops import pipelining_ops

# SDK 2.4's name for keras.ipu.
keras = _importlib.import_module("keras.ipu")

__all__ = [
    "config",
    "gradient_accumulation",
    "ipu_outfeed_queue",
    "ipu_strategy",
    "keras",
    "ops",
    "pipelining_ops",
    "serving",
    "utils",
]
__getattr__ = _other_names(__name__)
