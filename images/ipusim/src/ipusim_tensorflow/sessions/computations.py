"""The parts of a graph that belong on the IPUs, and what is noted of each while it is built."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import control_flow_util

from ipusim.profiles.counts import Transfer
from ipusim.schedules import Schedule
from ipusim_tensorflow import placement, scopes


@dataclass(frozen=True)
class Pipeline:
    stage_ipus: tuple[int, ...]
    schedule: Schedule


@dataclass(eq=False)
class Computation:
    name: str
    # A graph may be built before the IPUs are configured, so each run feeds this.
    replicas: tf.Tensor
    operations: set[tf.Operation] = field(default_factory=set)
    pipeline: Pipeline | None = None
    offloads_state: bool = False
    # Of one replica.
    transfers: list[Transfer] = field(default_factory=list)
    # Whether a loop gives the replicas different data.
    has_infeed: bool = False
    # Calls that were built as if all replicas held the same values.
    assuming_alike: list[str] = field(default_factory=list)
    # Whatever else replicas that take turns would get wrong.
    obstacles: list[str] = field(default_factory=list)

    def obstacle_to_replicas(self) -> str | None:
        outside = [f"{name} is not directly in a loop with an infeed" for name in self.assuming_alike]
        return next(iter([*(outside if self.has_infeed else []), *self.obstacles]), None)


_open: ContextVar[Computation | None] = ContextVar("computation", default=None)


def of(graph: tf.Graph) -> list[Computation]:
    # Kept on the graph, as they refer to it: a weak dictionary would never let it go.
    return vars(graph).setdefault("_ipu_computations", [])


def require_graph(caller: str) -> None:
    if tf.executing_eagerly() or tf.get_default_graph().building_function:
        raise RuntimeError(
            f"{caller} builds a graph for a session, and is not simulated in eager execution or a "
            "tf.function. Call tf.compat.v1.disable_v2_behavior() first, or use a graphcore/tensorflow:1 "
            "image."
        )


def current(caller: str) -> Computation:
    require_graph(caller)
    computation = _open.get()
    if computation is None:
        raise RuntimeError(f"{caller} runs on the IPU. Call it in a function that ipu_compiler.compile gets.")
    return computation


@contextlib.contextmanager
def building(name: str) -> Iterator[Computation]:
    """The operations made within this are a computation, but for those of another inside it."""
    graph = tf.get_default_graph()
    with tf.init_scope(), placement.in_stage(placement.OWN):
        computation = Computation(name, tf.placeholder_with_default(1, [], "ipu_replicas"))
    with operations_made() as made, scopes.inside(_open, computation), _as_the_sdk_builds():
        yield computation
    computation.operations = set(made).difference(*(other.operations for other in of(graph)))
    of(graph).append(computation)


@contextlib.contextmanager
def operations_made() -> Iterator[list[tf.Operation]]:
    """A list that has the operations made within this, once it ends."""
    graph = tf.get_default_graph()
    made: list[tf.Operation] = []
    start = len(graph.get_operations())
    yield made
    made.extend(graph.get_operations()[start:])


@contextlib.contextmanager
def _as_the_sdk_builds() -> Iterator[None]:
    """Resource variables, and loops whose operations are in the graph itself and run only if needed."""
    scope = tf.get_variable_scope()
    resources, functional_loops = scope.use_resource, control_flow_util.ENABLE_CONTROL_FLOW_V2
    scope.set_use_resource(True)
    control_flow_util.ENABLE_CONTROL_FLOW_V2 = False
    try:
        yield
    finally:
        scope.set_use_resource(resources)
        control_flow_util.ENABLE_CONTROL_FLOW_V2 = functional_loops
