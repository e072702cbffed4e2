"""What is said of the parts of Graphcore's TensorFlow that are not simulated."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

ADVICE = {
    "cross_replica_ops": "Replicas take turns, and share only what a CrossReplicaOptimizer applies.",
    **dict.fromkeys(("train_on_batch", "test_on_batch", "predict_on_batch"), "Use fit, evaluate or predict."),
    "custom_ops": "It needs compiled Poplar code.",
    "layers": "Use those of Keras itself, or of ipu_tensorflow_addons.keras.layers.",
    "optimizers": "Use the optimizers of Keras itself, and set_gradient_accumulation_options.",
}


def missing(name: str) -> str:
    advice = ADVICE.get(
        name.rpartition(".")[2], "Leave it out; docs/simulator/tensorflow.md in Podbay lists what is."
    )
    return f"{name} is not simulated. {advice}"


def refuse(name: str) -> NoReturn:
    raise NotImplementedError(missing(name))


def other_names(module: str) -> Callable[[str], NoReturn]:
    """A module's __getattr__."""

    def explain(name: str) -> NoReturn:
        raise AttributeError(missing(f"{module}.{name}"))

    return explain
