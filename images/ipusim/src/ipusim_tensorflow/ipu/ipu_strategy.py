"""IPUStrategy: what is made in its scope runs on the IPUs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow.compat.v2 as tf

from ipusim_tensorflow import functions, scopes
from ipusim_tensorflow.refusals import missing, other_names, refuse

__all__ = ["IPUStrategy", "IPUStrategyV1"]
__getattr__ = other_names(__name__)


class IPUStrategy:
    # As on the SDK, replicas are hidden from Keras, so it does not scale the loss.
    num_replicas_in_sync = 1

    def __init__(
        self, *, enable_dataset_iterators: bool = True, enable_keras_extensions: bool = True
    ) -> None:
        if not enable_keras_extensions:
            refuse("enable_keras_extensions=False")

    @contextlib.contextmanager
    def scope(self) -> Iterator[IPUStrategy]:
        with scopes.inside(scopes.in_strategy, True):
            yield self

    def run(self, fn: Any, args: Any = (), kwargs: dict[str, Any] | None = None) -> Any:
        if tf.inside_function():
            return fn(*args, **(kwargs or {}))
        if not hasattr(fn, "python_function") or tf.config.functions_run_eagerly():
            raise ValueError(
                "IPUStrategy.run does not support eager execution: an IPU runs only compiled graphs. "
                "Decorate the function with @tf.function(jit_compile=True)."
            )
        with self.scope():
            return functions.run(fn, args, kwargs or {})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(missing(f"IPUStrategy.{name}"))


IPUStrategyV1 = IPUStrategy
