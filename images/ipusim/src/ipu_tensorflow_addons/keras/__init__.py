"""The IPU's versions of Keras's layers and optimizers, which compute what Keras's own do."""

from ipusim_tensorflow.refusals import other_names as _other_names

from . import layers, optimizers

__all__ = ["layers", "optimizers"]
__getattr__ = _other_names(__name__)
