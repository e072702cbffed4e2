"""Optimizers that combine gradients over replicas and iterations, and leave the update to another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow import placement
from ipusim_tensorflow.models import options
from ipusim_tensorflow.sessions import computations, totals, turns


class IpuOptimizer(tf.train.Optimizer):
    """Passes everything on to another optimizer."""

    def __init__(self, opt: Any, name: str | None = None) -> None:
        if not isinstance(opt, tf.train.Optimizer):
            raise TypeError(
                f"{type(self).__name__} wraps one of tf.compat.v1.train's optimizers, not {opt!r}."
            )
        super().__init__(False, name or type(self).__name__)
        self._opt = opt

    def compute_gradients(self, loss: Any, var_list: Any = None, **kwargs: Any) -> Any:
        return self._opt.compute_gradients(loss, var_list=var_list, **kwargs)

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        return self._opt.apply_gradients(grads_and_vars, global_step, name)

    def get_slot(self, var: Any, name: str) -> Any:
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._opt.get_slot_names()

    def variables(self) -> list[Any]:
        return self._opt.variables()


class CrossReplicaOptimizer(IpuOptimizer):
    """Applies the mean of the replicas' gradients."""

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        turn = turns.of_own_replica("CrossReplicaOptimizer")
        if turn is None:
            return self._opt.apply_gradients(grads_and_vars, global_step, name)
        return apply_accumulated(turn, self, grads_and_vars, (global_step, name), {})


class GradientAccumulationOptimizerV2(IpuOptimizer):
    """Applies the sum, or the mean, of the gradients of several iterations."""

    def __init__(
        self,
        opt: Any,
        num_mini_batches: int,
        offload_weight_update_variables: bool | None = None,
        replicated_optimizer_state_sharding: bool | None = None,
        dtype: Any = None,
        reduction_method: Any = "sum",
        name: str | None = None,
    ) -> None:
        super().__init__(opt, name)
        self._count = options.positive("num_mini_batches", num_mini_batches)
        self._mean, self._dtype = options.is_mean(reduction_method), dtype
        self._offload = offload_weight_update_variables is not False

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        computations.current(self.get_name()).offloads_state = self._offload
        turn = totals.accumulating_turn(self.get_name(), self._count)
        return apply_accumulated(
            turn, self._opt, grads_and_vars, (global_step, name), {}, self._count, self._mean, self._dtype
        )


class CrossReplicaGradientAccumulationOptimizerV2(GradientAccumulationOptimizerV2):
    def __init__(self, opt: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(CrossReplicaOptimizer(opt), *args, **kwargs)


class GradientAccumulationOptimizer(GradientAccumulationOptimizerV2):
    """The older form, whose optimizer's state stays on the IPU."""

    def __init__(self, opt: Any, num_mini_batches: int, verify_usage: bool = True, name: Any = None) -> None:
        super().__init__(opt, num_mini_batches, offload_weight_update_variables=False, name=name)


class CrossReplicaGradientAccumulationOptimizer(GradientAccumulationOptimizer):
    def __init__(self, opt: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(CrossReplicaOptimizer(opt), *args, **kwargs)


def apply_accumulated(
    turn: turns.Turn,
    optimizer: Any,
    grads_and_vars: Iterable[tuple[Any, Any]],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    iterations: int = 1,
    mean: bool = False,
    dtype: Any = None,
) -> tf.Operation:
    """Add to the gradients' totals, and after `iterations` have `optimizer` apply them.

    `dtype` is that of the totals, or a function from a variable to it.
    """
    pairs = [(gradient, variable) for gradient, variable in grads_and_vars if gradient is not None]
    if not pairs:
        raise ValueError("No variable has a gradient. Check that the loss depends on trainable variables.")
    # One total then serves all replicas. A subclass's own apply_gradients must still be called.
    across_replicas = (
        type(optimizer).apply_gradients is CrossReplicaOptimizer.apply_gradients
        and turns.of_own_replica("CrossReplicaOptimizer") is not None
    )

    def dense(gradient: Any, variable: Any) -> tf.Tensor:
        chosen = dtype(variable) if callable(dtype) else dtype or variable.dtype.base_dtype
        gradient = tf.cast(tf.convert_to_tensor(gradient), chosen)
        gradient.set_shape(variable.shape)
        return gradient

    def apply(sums: list[tf.Tensor]) -> Any:
        with placement.in_stage(placement.OWN):
            if mean or across_replicas:
                divisor = (iterations if mean else 1) * (turn.computation.replicas if across_replicas else 1)
                sums = [one / tf.cast(divisor, one.dtype) for one in sums]
        inner = optimizer._opt if across_replicas else optimizer
        return inner.apply_gradients([(one, pair[1]) for one, pair in zip(sums, pairs)], *args, **kwargs)

    with placement.in_stage(placement.OWN):
        gradients = [dense(*pair) for pair in pairs]
    return totals.accumulate(turn, gradients, apply, iterations=iterations, across_replicas=across_replicas)
