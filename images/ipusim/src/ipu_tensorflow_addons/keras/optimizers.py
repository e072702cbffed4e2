"""Keras's optimizers, with the IPU's extra options."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v2 as tf

from ipusim_tensorflow.refusals import other_names, refuse

__all__ = ["AdamIpuOptimizer", "SGDIpuOptimizer"]
__getattr__ = other_names(__name__)

WITHOUT_EFFECT = ("outline_apply_gradients", "outline_apply_gradients_kwargs")
# Options that change results, and the values of each that are simulated.
ONLY = {
    **dict.fromkeys(("m_dtype", "v_dtype", "momentum_accum_dtype"), (None, tf.float32)),
    "optimizer_compute_precisions": ((tf.float32,), [tf.float32]),
    "debiasing": (True,),
}


def _for_keras(options: dict[str, Any]) -> dict[str, Any]:
    for name, allowed in ONLY.items():
        if name in options and (value := options.pop(name)) not in allowed:
            refuse(f"The optimizer's option {name}={value!r}")
    return {name: value for name, value in options.items() if name not in WITHOUT_EFFECT}


class _InFloat32(tf.keras.optimizers.Optimizer):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **_for_keras(options))

    def _create_slots(self, var_list: list[Any]) -> None:
        # Keras would keep the state, and compute, in a weight's own precision.
        if any(one.dtype != tf.float32 for one in var_list):
            refuse(f"{type(self).__name__} on weights that are not float32")
        super()._create_slots(var_list)


@tf.keras.utils.register_keras_serializable("ipu_tensorflow_addons")
class AdamIpuOptimizer(_InFloat32, tf.keras.optimizers.Adam):
    pass


@tf.keras.utils.register_keras_serializable("ipu_tensorflow_addons")
class SGDIpuOptimizer(_InFloat32, tf.keras.optimizers.SGD):
    pass
