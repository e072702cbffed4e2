"""IPU TensorFlow Addons on simulated IPUs."""

from ipusim_tensorflow.refusals import other_names as _other_names

from . import keras

__all__ = ["keras"]
__getattr__ = _other_names(__name__)
