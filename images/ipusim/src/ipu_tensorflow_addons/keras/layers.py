"""Keras's layers, with the IPU's extra options. They have Keras's names, so that plain Keras loads them."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v2 as tf

from ipusim_tensorflow.refusals import other_names, refuse

__all__ = ["GRU", "LSTM", "Dropout", "Embedding", "PopnnGRU", "PopnnLSTM", "RecomputationCheckpoint"]
__getattr__ = other_names(__name__)

WITHOUT_EFFECT = (
    "available_memory_proportion_bwd",
    "available_memory_proportion_fwd",
    "options",
    "options_bwd",
    "partials_dtype",
)


def _for_keras(options: dict[str, Any]) -> dict[str, Any]:
    """A recurrent layer's options, without the IPU's own."""
    for name in ("seed", "dropout_seed"):
        if options.pop(name, None) is not None:
            refuse(f"A recurrent layer's option {name}")
    return {name: value for name, value in options.items() if name not in WITHOUT_EFFECT}


class LSTM(tf.keras.layers.LSTM):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **_for_keras(options))


class GRU(tf.keras.layers.GRU):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **_for_keras(options))


class Embedding(tf.keras.layers.Embedding):
    def __init__(self, *args: Any, serialization_factor: int = 1, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.input_dim % serialization_factor:
            raise ValueError(
                f"serialization_factor ({serialization_factor}) must divide input_dim ({self.input_dim})."
            )


class Dropout(tf.keras.layers.Dropout):
    def __init__(self, *args: Any, ref: bool = True, **options: Any) -> None:
        super().__init__(*args, **options)


@tf.keras.utils.register_keras_serializable("ipu_tensorflow_addons")
class RecomputationCheckpoint(tf.keras.layers.Layer):
    """Passes its inputs on. The memory estimate recomputes a stage as a whole."""

    def call(self, inputs: Any) -> Any:
        return inputs


PopnnLSTM, PopnnGRU = LSTM, GRU
