"""Loops. Where one reads an infeed, the replicas take turns at each iteration, a batch each.

Each replica has its own loop state, and its own copy of the variables that it writes. Only an update
that they share, which the last one makes for all, goes to a single copy.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from ipusim_tensorflow import pipelines, placement, scopes
from ipusim_tensorflow.sessions import computations, dependencies
from ipusim_tensorflow.sessions.computations import Computation


@dataclass
class Turn:
    """One replica's pass through a loop's body."""

    computation: Computation
    # Of the whole loop, if that is known.
    iterations: int | None
    iteration: tf.Tensor
    # None where the replicas are alike, and one pass stands for all.
    replica: tf.Tensor | None
    outer: Turn | None
    # Of the simulator's own variables, those that each run of the loop starts from zero.
    totals: list[ResourceVariable] = field(default_factory=list)
    shared_operations: set[tf.Operation] = field(default_factory=set)
    # Handles of variables to which every replica adds, in any order.
    pooled: set[tf.Operation] = field(default_factory=set)
    in_shared_update: bool = False

    @contextlib.contextmanager
    def shared_update(self) -> Iterator[None]:
        """What is built within this is run by the last replica, for all."""
        self.in_shared_update = True
        with computations.operations_made() as made:
            yield
        self.in_shared_update = False
        self.shared_operations.update(made)

    def times_run(self) -> int:
        return (self.iterations or 1) * (self.outer.times_run() if self.outer else 1)


current: ContextVar[Turn | None] = ContextVar("turn", default=None)


def of_own_replica(caller: str) -> Turn | None:
    """The turn that is being built, or None if what `caller` builds here stands for all replicas."""
    computation, turn = computations.current(caller), current.get()
    if turn is None or turn.replica is None:
        computation.assuming_alike.append(caller)
        return None
    return None if turn.in_shared_update else turn


def scratch_variable(dtype: tf.DType, shape: Any = None) -> ResourceVariable:
    """A variable that is in no checkpoint, and exists from its first assignment."""
    with placement.in_stage(placement.OWN):
        return ResourceVariable(
            lambda: tf.zeros([] if shape is None else shape, dtype),
            trainable=False,
            collections=[],
            name="ipu_scratch",
            shape=tf.TensorShape(shape),
        )


def repeat(caller: str, count: Any, body: Callable[..., Any], inputs: Any, infeed: Any) -> Any:
    def goes_on(iteration: tf.Tensor, state: Any) -> tf.Tensor:
        return iteration < tf.cast(count, tf.int32)

    known = tf.get_static_value(count)
    return loop(caller, goes_on, body, inputs, infeed, None if known is None else int(known))


def loop(
    caller: str,
    condition: Callable[[tf.Tensor, Sequence[tf.Tensor]], Any],
    body: Callable[..., Any],
    inputs: Any,
    infeed: Any,
    iterations: int | None = None,
) -> Any:
    """Run `body` while `condition(iteration, state)` holds. Give the first replica's state, or an op."""
    computation, outer = computations.current(caller), current.get()
    initial = [tf.convert_to_tensor(one) for one in pipelines.as_list(inputs)]
    takes_turns = infeed is not None
    replicas = computation.replicas if takes_turns else 1
    if takes_turns and outer and _inside_infeed_loop(outer):
        computation.obstacles.append("one loop with an infeed is inside another")
    computation.has_infeed |= takes_turns
    graph = tf.get_default_graph()
    names = graph.get_name_scope() and f"{graph.get_name_scope()}/"
    built: list[tuple[Turn, _Copies]] = []

    def own(states: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return [tf.ensure_shape(state[0], like.shape) for state, like in zip(states, initial)]

    def goes_on(position: tf.Tensor, states: list[tf.Tensor]) -> tf.Tensor:
        with placement.in_stage(placement.OWN):
            within_iteration, iteration, state = position % replicas > 0, position // replicas, own(states)
            return tf.logical_or(within_iteration, condition(iteration, state))

    def one_turn(position: tf.Tensor, states: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with placement.in_stage(placement.OWN):
            replica = position % replicas if takes_turns else None
            turn, state = Turn(computation, iterations, position // replicas, replica, outer), own(states)
        # Keras names a variable after the name scope, and a checkpoint must fit the model outside a loop.
        with computations.operations_made() as made, scopes.inside(current, turn), graph.name_scope(names):
            args, kwargs = infeed._next_arguments(turn) if takes_turns else ([], {})
            results, effects = _split(caller, body(*state, *args, **kwargs), initial)
        with placement.in_stage(placement.OWN), tf.control_dependencies([*results, *effects]):
            copies = _Copies(turn, made, [*results, *effects])
            built.append((turn, copies))
            with tf.control_dependencies([copies.hand_over()]):
                # The next replica's state moves to the front.
                return position + 1, [tf.concat([old[1:], [new]], 0) for old, new in zip(states, results)]

    with placement.in_stage(placement.OWN):
        ready = tf.no_op()
        with tf.control_dependencies([ready]):
            start = tf.constant(0)
        states = [tf.repeat([one], replicas, axis=0) for one in initial]
    shapes = (start.shape, [tf.TensorShape([None]).concatenate(one.shape) for one in initial])
    end, states = tf.while_loop(
        goes_on, one_turn, (start, states), shapes, parallel_iterations=1, return_same_structure=True
    )

    # Only now is it known what the body uses.
    [(turn, copies)] = built
    with placement.in_stage(placement.OWN):
        with tf.control_dependencies(initial):
            cleared = [one.assign(tf.zeros(one.shape, one.dtype), read_value=False) for one in turn.totals]
            with tf.control_dependencies(cleared):
                ready._add_control_input(copies.make())
        with tf.control_dependencies([end]):
            return own(states) or tf.no_op()


def _inside_infeed_loop(turn: Turn) -> bool:
    return turn.replica is not None or (turn.outer is not None and _inside_infeed_loop(turn.outer))


def _split(caller: str, returned: Any, state: list[tf.Tensor]) -> tuple[list[tf.Tensor], list[tf.Operation]]:
    """What a body returned, as its next state and the operations to run."""
    values = pipelines.as_list(returned)
    results = [one for one in values if not isinstance(one, tf.Operation)]
    if len(results) != len(state):
        raise TypeError(
            f"The body of {caller} returned {len(results)} tensor(s) for {len(state)} input(s). Return a new "
            "value for each input, and then any operations. Other results go to an outfeed queue."
        )
    tensors = [tf.convert_to_tensor(one, like.dtype) for one, like in zip(results, state)]
    return tensors, [one for one in values if isinstance(one, tf.Operation)]


class _Copies:
    """Each replica's values of the variables that it writes by itself. A variable holds the running one's."""

    def __init__(self, turn: Turn, made: list[tf.Operation], ends: list[Any]) -> None:
        self._turn, self._replicas = turn, turn.computation.replicas
        self._rows: dict[tf.Operation, ResourceVariable] = {}
        if turn.replica is None:
            return
        needed = set(dependencies.needed_by(ends))
        run = [one for one in made if one in needed]
        own = [one for one in run if one not in turn.shared_operations]
        shared = dependencies.variables_written(needed & turn.shared_operations) - turn.pooled
        written = dependencies.variables_written(own) - turn.pooled
        late = dependencies.variables_used(dependencies.following(turn.shared_operations, run))
        for handle in shared & (written | late):
            turn.computation.obstacles.append(
                f"{handle.name} is updated across replicas, and also written elsewhere or read afterwards"
            )
        for handle in sorted(written - shared, key=lambda handle: handle.name):
            self._rows[handle] = scratch_variable(handle.get_attr("dtype"))

    def make(self) -> tf.Operation:
        def copy(handle: tf.Operation, rows: ResourceVariable) -> tf.Operation:
            return rows.assign(tf.repeat([_read(handle)], self._replicas, axis=0), read_value=False)

        return self._if_replicated(copy)

    def hand_over(self) -> tf.Operation:
        def swap(handle: tf.Operation, rows: ResourceVariable) -> tf.Operation:
            replica = self._turn.replica
            assert replica is not None
            stored = tf.raw_ops.ResourceScatterUpdate(
                resource=rows.handle, indices=[replica], updates=tf.expand_dims(_read(handle), 0)
            )
            with tf.control_dependencies([stored]):
                value = rows.sparse_read((replica + 1) % self._replicas)
                return tf.raw_ops.AssignVariableOp(resource=handle.outputs[0], value=value)

        return self._if_replicated(swap)

    def _if_replicated(
        self, action: Callable[[tf.Operation, ResourceVariable], tf.Operation]
    ) -> tf.Operation:
        if not self._rows:
            return tf.no_op()
        return only_if(self._replicas > 1, lambda: [action(*pair) for pair in self._rows.items()])


def only_if(condition: tf.Tensor, action: Callable[[], Any]) -> tf.Operation:
    return tf.group(tf.cond(condition, lambda: tf.group(action()), tf.no_op))


def _read(handle: tf.Operation) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle.outputs[0], dtype=handle.get_attr("dtype"))
