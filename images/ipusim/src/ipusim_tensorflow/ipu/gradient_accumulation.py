"""How accumulated gradients are combined."""

from ipusim_tensorflow.enums import GradientAccumulationReductionMethod
from ipusim_tensorflow.refusals import other_names

__all__ = ["GradientAccumulationReductionMethod"]
__getattr__ = other_names(__name__)
