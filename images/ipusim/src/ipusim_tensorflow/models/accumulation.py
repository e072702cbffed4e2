"""Sums the gradients of several batches, which stand for accumulation steps and replicas alike."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import tensorflow.compat.v2 as tf
from keras.optimizer_v2.optimizer_v2 import OptimizerV2

from ipusim_tensorflow.models import peers
from ipusim_tensorflow.patching import wrapped


class Accumulator:
    def __init__(self, divisor: int, *, with_peers: bool) -> None:
        self._divisor, self._with_peers = divisor, with_peers
        self._totals: dict[Any, dict[Any, tf.Variable]] = {}

    @contextlib.contextmanager
    def intercepting(self, optimizer: Any) -> Iterator[None]:
        """Within this, apply_gradients only adds to the totals. So a model's own train_step works too."""
        # The compiled optimizer may wrap another, as for loss scaling; a step may also use others.
        vars(optimizer)["apply_gradients"] = functools.partial(self._add, None, optimizer)
        try:
            with wrapped(OptimizerV2, "apply_gradients", self._add):
                yield
        finally:
            del vars(optimizer)["apply_gradients"]

    @tf.autograph.experimental.do_not_convert
    def _add(self, apply: Any, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any) -> None:
        totals = self._totals.setdefault(optimizer, {})
        for gradient, variable in grads_and_vars:
            if gradient is None:
                continue
            if variable.ref() not in totals:
                with tf.init_scope():
                    totals[variable.ref()] = tf.Variable(tf.zeros(variable.shape, variable.dtype), False)
            if isinstance(gradient, tf.IndexedSlices):
                totals[variable.ref()].scatter_add(gradient)
            else:
                totals[variable.ref()].assign_add(gradient, read_value=False)

    def clear(self) -> None:
        for totals in self._totals.values():
            for total in totals.values():
                total.assign(tf.zeros(total.shape, total.dtype), read_value=False)

    def apply(self) -> None:
        for optimizer, totals in self._totals.items():
            sums = [
                total / self._divisor if self._divisor > 1 else total.value() for total in totals.values()
            ]
            gradients = peers.summed(sums) if self._with_peers else sums
            optimizer.apply_gradients([(one, variable.deref()) for one, variable in zip(gradients, totals)])
