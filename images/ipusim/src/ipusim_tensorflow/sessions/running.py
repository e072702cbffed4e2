"""Puts the simulator into Session.run: a run that needs a computation compiles it, and holds the IPUs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client.session import BaseSession

from ipusim import hardware, schedules
from ipusim.profiles.counts import Profile
from ipusim_tensorflow import counting, graphs, placement, system
from ipusim_tensorflow.patching import wrap
from ipusim_tensorflow.placement import Placed
from ipusim_tensorflow.sessions import computations, dependencies
from ipusim_tensorflow.sessions.computations import Computation

# Reading or saving a variable that was made in an IPU's scope needs no IPU.
ON_HOST = frozenset({"VarIsInitializedOp", *graphs.NOT_COMPUTED, *graphs.VIEWS})


@dataclasses.dataclass
class Plan:
    """What one set of fetches needs of the IPUs."""

    configured: system.System | None = None
    feeds: dict[Any, np.ndarray] = dataclasses.field(default_factory=dict)
    profiles: list[Profile] = dataclasses.field(default_factory=list)


def _run(
    run: Callable[..., Any], session: Any, handle: Any, targets: Any, fetches: Any, feeds: Any, *others: Any
) -> Any:
    vars(session.graph)["_has_run"] = True
    if not computations.of(session.graph):
        return run(session, handle, targets, fetches, feeds, *others)
    plans = vars(session).setdefault("_ipu_plans", {})
    key = (*targets, *(one.ref() for one in fetches), frozenset(feeds))
    plan = plans.get(key)
    if plan is None or (plan.configured and plan.configured is not system.current()):
        plan = plans[key] = _plan(session.graph, [*targets, *fetches], feeds)
    with contextlib.ExitStack() as stack:
        for profile in plan.profiles:
            stack.enter_context(system.current().running(profile))
        return run(session, handle, targets, fetches, {**feeds, **plan.feeds}, *others)


def _plan(graph: tf.Graph, ends: list[Any], feeds: Any) -> Plan:
    variables = (one for key in tf.GraphKeys._VARIABLE_COLLECTIONS for one in graph.get_collection(key))
    initializers = {one.initializer for one in variables if isinstance(one, tf.Variable)}
    needed = dependencies.needed_by(ends, fed=feeds, without=initializers)
    plan = Plan()
    for computation in computations.of(graph):
        program = list(placement.walk(one for one in needed if one in computation.operations))
        computes = any(one.operation.type not in ON_HOST for one in program)
        if not computes and computation.replicas.op not in needed:
            continue
        plan.configured = system.current()
        replicas = replicas_of(computation)
        if replicas > 1:
            plan.feeds[computation.replicas.ref()] = np.array(replicas, np.int32)
        if computes:
            plan.profiles.append(_compile(computation, program, replicas))
    return plan


def _stage_ipus(computation: Computation) -> Sequence[int]:
    if computation.pipeline:
        return computation.pipeline.stage_ipus
    program = placement.walk(sorted(computation.operations, key=lambda operation: operation._id))
    return range(max((one.stage for one in program), default=0) + 1)


def replicas_of(computation: Computation) -> int:
    configured, needed = system.current(), hardware.next_power_of_two(max(_stage_ipus(computation)) + 1)
    if configured.has_peers:
        raise NotImplementedError("A session over poprun's instances is not simulated. Use one, or Keras.")
    if needed > configured.ipus:
        raise ValueError(
            f"{computation.name} is spread over {needed} IPUs, and {configured.ipus} are configured. "
            "Raise auto_select_ipus, or use fewer shards or stages."
        )
    replicas, obstacle = configured.ipus // needed, computation.obstacle_to_replicas()
    if replicas > 1 and obstacle:
        raise NotImplementedError(
            f"Running {computation.name} on {replicas} replicas is not simulated: {obstacle}. "
            f"Change that, or set auto_select_ipus to {needed}."
        )
    return replicas


def _compile(computation: Computation, program: list[Placed], replicas: int) -> Profile:
    stage_ipus = _stage_ipus(computation)
    configured, counter = system.current(), counting.Counter(program, stage_ipus)
    sharded = schedules.Schedule(schedules.SEQUENTIAL, len(stage_ipus), 1, counting.trains(program))
    schedule = computation.pipeline.schedule if computation.pipeline else sharded
    batches = max((one.count for one in computation.transfers), default=1)
    profile = Profile(
        model=computation.name,
        framework="TensorFlow",
        replicas=replicas,
        batching=f"iterations {batches} × replicas {replicas} = {batches * replicas} batches",
        memory=counter.estimate(
            schedule,
            recompute=configured.recompute and computation.pipeline is not None,
            offload_state=computation.offloads_state,
        ),
        stage_ipus=list(stage_ipus),
        schedule=schedule,
        operations=counter.operations(),
        transfers=[dataclasses.replace(one, count=one.count * replicas) for one in computation.transfers],
    )
    configured.compile(computation.name, profile)
    return profile


def _make_callable(
    make: Callable[..., Any], session: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False
) -> Any:
    """With no feeds, TensorFlow's own callable would go round Session.run."""
    if feed_list or not computations.of(session.graph):
        return make(session, fetches, feed_list, accept_options)
    return functools.partial(session.run, fetches)


def _device(device: Callable[..., Any], graph: tf.Graph, name: Any) -> Any:
    if isinstance(name, str) and "IPU:" in name.upper():
        return ipu_scope(name)
    return device(graph, name)


def ipu_scope(device: str) -> contextlib.AbstractContextManager[Any]:
    computations.require_graph("ipu_scope")
    if not device.upper().endswith("IPU:0"):
        raise ValueError(
            f"{device!r} is not simulated. The one device is '/device:IPU:0', with all the IPUs."
        )
    return computations.building("ipu_scope")


@functools.cache
def install() -> None:
    wrap(BaseSession, "_do_run", _run)
    wrap(BaseSession, "make_callable", _make_callable)
    wrap(tf.Graph, "device", _device)
