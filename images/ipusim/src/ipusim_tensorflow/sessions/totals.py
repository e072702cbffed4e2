"""Sums over a loop's iterations and replicas."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow import placement
from ipusim_tensorflow.sessions import turns


def accumulate(
    turn: turns.Turn,
    values: Sequence[tf.Tensor],
    use: Callable[[list[tf.Tensor]], Any],
    *,
    iterations: int = 1,
    across_replicas: bool = False,
) -> tf.Operation:
    """Add up `values` over some iterations, and run `use` on the sums after the last of them."""
    with placement.in_stage(placement.OWN):
        totals = [turns.scratch_variable(one.dtype, one.shape) for one in values]
        position, count = turn.iteration % iterations, iterations
        if across_replicas:
            replicas = turn.computation.replicas
            position, count = position * replicas + turn.replica, count * replicas
            turn.pooled.update(total.handle.op for total in totals)
        else:
            turn.totals += totals
        added = tf.cond(
            tf.equal(position, 0),
            lambda: tf.group([total.assign(one, read_value=False) for total, one in zip(totals, values)]),
            lambda: tf.group([total.assign_add(one, read_value=False) for total, one in zip(totals, values)]),
        )
        with tf.control_dependencies([added]):
            is_last = tf.equal(position, count - 1)

    def finish() -> Any:
        sums = [total.value() for total in totals]
        with placement.in_stage(None):
            return use(sums)

    sharing = turn.shared_update() if across_replicas else contextlib.nullcontext()
    with sharing, placement.in_stage(placement.OWN):
        return turns.only_if(is_last, finish)


def accumulating_turn(caller: str, iterations: int) -> turns.Turn:
    """The turn of a loop that ends with a whole number of accumulations."""
    turn = turns.current.get()
    if turn is None or turn.iterations is None:
        raise ValueError(f"{caller} accumulates over a loop. Use it in loops.repeat, with a constant count.")
    if turn.iterations % iterations:
        raise ValueError(
            f"{caller} accumulates {iterations} batches, which does not divide the loop's "
            f"{turn.iterations} iterations. Repeat a multiple of {iterations} times."
        )
    return turn
