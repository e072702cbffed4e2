"""IPUStrategy.run: a tf.function of the user's own, on one IPU."""

from __future__ import annotations

import weakref
from typing import Any

import tensorflow as tf

from ipusim import schedules
from ipusim.memory import Estimate, Usage
from ipusim.profiles.counts import Operation, Profile
from ipusim_tensorflow import graphs, system

FEEDS = frozenset({"IteratorGetNext", "PyFunc"})

_profiles: weakref.WeakKeyDictionary[Any, tuple[system.System, Profile]] = weakref.WeakKeyDictionary()


def run(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    configured = system.current()
    if "_without_xla" not in vars(function):
        # The CPU's XLA, unlike the IPU's, cannot read an iterator or fill a queue.
        function._without_xla = tf.function(function.python_function, function.input_signature)
    concrete = function._without_xla.get_concrete_function(*args, **kwargs)
    compiled_for, profile = _profiles.get(concrete.graph, (None, None))
    if profile is None or compiled_for is not configured:
        profile = _profile(concrete, configured)
        configured.compile(profile.model, profile)
        _profiles[concrete.graph] = configured, profile
    with configured.running(profile):
        return function._without_xla(*args, **kwargs)


def _profile(concrete: Any, configured: system.System) -> Profile:
    parts = {
        graph.name: [one for one in graph.get_operations() if one.type != "Placeholder"]
        for graph in graphs.with_bodies(concrete.graph)
    }
    if configured.ipus > 1 and any(one.type in FEEDS for part in parts.values() for one in part):
        raise NotImplementedError(
            f"Replicating a loop of your own over {configured.ipus} IPUs is not simulated. "
            "Set auto_select_ipus to 1, or put the step in a Keras model's train_step and call fit."
        )
    usage = Usage(
        weights=sum(map(graphs.size, concrete.variables)),
        temporaries=max(map(graphs.peak_bytes, parts.values())),
    )
    return Profile(
        model=concrete.graph.name,
        framework="TensorFlow",
        replicas=1,
        batching="the function's arguments; what its loops read and enqueue is not counted",
        memory=Estimate([usage]),
        stage_ipus=[0],
        schedule=schedules.Schedule(schedules.SEQUENTIAL, 1, 1, training=_assigns(parts)),
        operations=[
            Operation(
                one.type,
                ".".join(one.name.split("/")[:-1]),
                0,
                graphs.multiply_adds(one),
                graphs.result_bytes(one),
            )
            for part in parts.values()
            for one in part
            if one.type not in {*graphs.NOT_COMPUTED, "Placeholder"}
        ],
        transfers=[
            *graphs.transfers("args", concrete.structured_input_signature[0], to_ipu=True, count=1),
            *graphs.transfers("kwargs", concrete.structured_input_signature[1], to_ipu=True, count=1),
            *graphs.transfers("result", concrete.structured_outputs, to_ipu=False, count=1),
        ],
    )


def _assigns(parts: dict[str, list[Any]]) -> bool:
    return any(one.type.startswith(("ResourceApply", "Assign")) for part in parts.values() for one in part)
