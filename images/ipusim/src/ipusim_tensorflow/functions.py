"""IPUStrategy.run: a tf.function of the user's own, on one IPU."""

from __future__ import annotations

import weakref
from typing import Any

import tensorflow.compat.v2 as tf

from ipusim import schedules
from ipusim.profiles.counts import Profile
from ipusim_tensorflow import counting, graphs, placement, system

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
    program = list(placement.walk(concrete.graph.get_operations()))
    if configured.ipus > 1 and any(one.operation.type in FEEDS for one in program):
        raise NotImplementedError(
            f"Replicating a loop of your own over {configured.ipus} IPUs is not simulated. "
            "Set auto_select_ipus to 1, or put the step in a Keras model's train_step and call fit."
        )
    counter = counting.Counter(program, [0])
    schedule = schedules.Schedule(schedules.SEQUENTIAL, 1, 1, counting.trains(program))
    return Profile(
        model=concrete.graph.name,
        framework="TensorFlow",
        replicas=1,
        batching="the function's arguments; what its loops read and enqueue is not counted",
        memory=counter.estimate(schedule),
        stage_ipus=[0],
        schedule=schedule,
        operations=counter.operations(),
        transfers=[
            *graphs.transfers("args", concrete.structured_input_signature[0], to_ipu=True, count=1),
            *graphs.transfers("kwargs", concrete.structured_input_signature[1], to_ipu=True, count=1),
            *graphs.transfers("result", concrete.structured_outputs, to_ipu=False, count=1),
        ],
    )
