"""Of the IPU's own operations, only the options of pipelines are simulated."""

from ipusim_tensorflow.refusals import other_names

from . import pipelining_ops

__all__ = ["pipelining_ops"]
__getattr__ = other_names(__name__)
