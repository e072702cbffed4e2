"""Traces a model's step, and notes the layer and stage of each operation of its forward pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v2 as tf
from keras.engine import base_layer
from tensorflow.python.autograph.core import ag_ctx

from ipusim_tensorflow import graphs, placement, scopes
from ipusim_tensorflow.models import options, stages
from ipusim_tensorflow.patching import wrapped


@dataclass
class Call:
    """One call of a layer, which made the graph's operations from `start` up to `end`."""

    layer: Any
    path: str
    stage: int | None
    start: int
    end: int = 0
    is_leaf: bool = True


@dataclass
class Placed:
    operation: Any
    call: Call
    stage: int


@dataclass
class Trace:
    function: Any
    calls: list[Call]

    def forward(self) -> list[Placed]:
        operations = self.function.graph.get_operations()
        innermost = {position: call for call in self.calls for position in range(call.start, call.end)}
        placed: dict[str, Placed] = {}
        for position, call in sorted(innermost.items()):
            operation = operations[position]
            if operation.type in graphs.NOT_COMPUTED:
                continue
            sources = [placed[one.op.name] for one in operation.inputs if one.op.name in placed]
            latest = max(sources, key=lambda source: source.stage, default=None)
            if call.stage is not None and latest and latest.stage > call.stage:
                raise ValueError(
                    f"Layer {call.layer.name} is in pipeline stage {call.stage}, but needs the result of "
                    f"{latest.call.layer.name} in stage {latest.stage}. Data can only move to later stages."
                )
            following = latest.stage if latest else 0
            placed[operation.name] = Placed(operation, call, following if call.stage is None else call.stage)
        return list(placed.values())


@dataclass
class _Recorder:
    """Stands in for Layer.__call__ while one graph is traced."""

    model: Any
    graph: Any
    calls: list[Call] = field(default_factory=list)
    open_calls: list[Call] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._assigned: dict[int, list[int | None]] = defaultdict(list)
        for leaf in stages.leaves(stages.of(self.model)):
            self._assigned[id(leaf.layer)].append(leaf.pipeline_stage)

    def _stage_of(self, layer: Any) -> int | None:
        queue = self._assigned[id(layer)] or [None]
        assigned = queue.pop(0) if len(queue) > 1 else queue[0]
        context, outer = scopes.stage.get(), self.open_calls[-1].stage if self.open_calls else None
        explicit = options.by_model[self.model].assignments
        choices = (assigned, context, outer) if explicit else (context, assigned, outer)
        return next((stage for stage in choices if stage is not None), None)

    def __call__(self, call_layer: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
        if tf.compat.v1.get_default_graph() is not self.graph:  # a layer being built, or a loop's body
            return call_layer(layer, *args, **kwargs)
        outer = self.open_calls[-1] if self.open_calls else None
        path = "" if layer is self.model else f"{outer.path if outer else ''}.{layer.name}".lstrip(".")
        call = Call(layer, path, self._stage_of(layer), self.graph.version)
        if outer:
            outer.is_leaf = False
        self.calls.append(call)
        self.open_calls.append(call)
        try:
            return call_layer(layer, *args, **kwargs)
        finally:
            self.open_calls.pop().end = self.graph.version


def marking_stages(model: Any) -> AbstractContextManager[None]:
    """Within this, the operations of the model's layers are marked with their stages."""
    recorder = _Recorder(model, tf.compat.v1.get_default_graph())

    def call_layer(call: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
        def marked(*args: Any, **kwargs: Any) -> Any:
            stage = recorder.open_calls[-1].stage
            if stage is None:
                return call(*args, **kwargs)
            with placement.in_stage(stage):
                return call(*args, **kwargs)

        return recorder(marked, layer, *args, **kwargs)

    return wrapped(base_layer.Layer, "__call__", call_layer)


def trace(model: Any, step: Callable[[Any], Any], spec: Any) -> Trace:
    recorders = []

    def recorded(data: Any) -> Any:
        recorders.append(_Recorder(model, tf.compat.v1.get_default_graph()))
        with wrapped(base_layer.Layer, "__call__", recorders[-1]):
            return _converted(step, data)

    function = tf.function(recorded, autograph=False).get_concrete_function(spec)
    return Trace(function, next(one.calls for one in recorders if one.graph is function.graph))


def _converted(step: Callable[[Any], Any], data: Any) -> Any:
    """AutoGraph for the user's code, and not for the simulator's around it."""
    enabled = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    return tf.__internal__.autograph.tf_convert(step, enabled)(data)
