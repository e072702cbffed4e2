"""Which pipeline stage each call of a layer is assigned to."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from keras.engine import base_layer, node, sequential, training

from ipusim_tensorflow import scopes
from ipusim_tensorflow.models import options
from ipusim_tensorflow.patching import wrapped

MARK = "_ipu_pipeline_stage"


class PipelineStage:
    """Layers that are made or called in this context belong to its stage."""

    def __init__(self, stage: int) -> None:
        if not options.is_index(stage):
            raise ValueError(f"A pipeline stage is a whole number from 0, not {stage!r}.")
        self._stage = int(stage)
        self._entered = contextlib.ExitStack()

    def _mark(self, make: Callable[..., None], made: Any, *args: Any, **kwargs: Any) -> None:
        make(made, *args, **kwargs)
        vars(made)[MARK] = self._stage

    def __enter__(self) -> PipelineStage:
        self._entered.enter_context(scopes.inside(scopes.stage, self._stage))
        for kind in (base_layer.Layer, node.Node):
            self._entered.enter_context(wrapped(kind, "__init__", self._mark))
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.close()


@dataclass
class LayerAssignment:
    layer: Any
    node_index: int = 0
    pipeline_stage: int | None = None

    @property
    def inbound_layers(self) -> list[Any]:
        nodes = self.layer.inbound_nodes
        return [parent.layer for parent in nodes[self.node_index].parent_nodes] if nodes else []


@dataclass
class NestedAssignment:
    nested_model: Any
    node_index: int
    pipeline_stage_assignments: list[Any]


def marked_stage(made: Any, otherwise: int | None = None) -> int | None:
    return vars(made).get(MARK, otherwise)


def has_fixed_layers(model: Any) -> bool:
    return isinstance(model, sequential.Sequential) or model._is_graph_network


def _calls(model: Any) -> list[tuple[Any, int, int | None]]:
    """The layer, node index and context's stage of each call, in the order in which Keras makes them."""
    if isinstance(model, sequential.Sequential) or not model._is_graph_network:
        return [(layer, 0, None) for layer in model.layers]
    nodes = (one for _, level in sorted(model._nodes_by_depth.items(), reverse=True) for one in level)
    return [
        (one.layer, one.layer.inbound_nodes.index(one), marked_stage(one))
        for one in nodes
        if not one.is_input
    ]


def from_contexts(model: Any, outer: int | None = None) -> list[Any]:
    found: list[Any] = []
    for layer, index, called_in in _calls(model):
        stage = next((one for one in (outer, called_in, marked_stage(layer)) if one is not None), None)
        if isinstance(layer, training.Model) and layer.layers:
            found.append(NestedAssignment(layer, index, from_contexts(layer, stage)))
        else:
            found.append(LayerAssignment(layer, index, stage))
    return found


def of(model: Any) -> list[Any]:
    chosen = options.by_model[model].assignments
    return _copied(chosen) if chosen else from_contexts(model)


def _copied(assignments: list[Any]) -> list[Any]:
    return [
        replace(one, pipeline_stage_assignments=_copied(one.pipeline_stage_assignments))
        if isinstance(one, NestedAssignment)
        else replace(one)
        for one in assignments
    ]


def leaves(assignments: list[Any]) -> Iterator[LayerAssignment]:
    for one in assignments:
        if isinstance(one, NestedAssignment):
            yield from leaves(one.pipeline_stage_assignments)
        else:
            yield one


def checked(model: Any, given: list[Any]) -> list[Any]:
    """A copy of what set_pipeline_stage_assignment was given, with numbers turned into assignments."""
    own = from_contexts(model)
    if not isinstance(given, list) or len(given) != len(own):
        raise ValueError(f"The assignment must be a list with one item for each of the {len(own)} layers.")
    if isinstance(model, sequential.Sequential) and all(map(options.is_index, given)):
        for assignment, stage in zip(own, given):
            for leaf in leaves([assignment]):
                leaf.pipeline_stage = int(stage)
        return own
    if not all(isinstance(one, (LayerAssignment, NestedAssignment)) for one in given) or (
        [id(one.layer) for one in leaves(given)] != [id(one.layer) for one in leaves(own)]
    ):
        raise ValueError(
            "Pass the list from get_pipeline_stage_assignment(), with each pipeline_stage set. "
            "Only a Sequential model takes a list of stage numbers."
        )
    for leaf in leaves(given):
        if not options.is_index(leaf.pipeline_stage):
            raise ValueError(
                f"Layer {leaf.layer.name} needs a pipeline_stage from 0, not {leaf.pipeline_stage}."
            )
    return _copied(given)


def count(placed: list[tuple[Any, int | None]]) -> int:
    """The number of stages, from each layer's."""
    used = {stage for _, stage in placed if stage is not None}
    for layer, stage in placed:
        if used and stage is None:
            raise ValueError(
                f"Layer {layer.name} has no pipeline stage, but in a pipelined model every layer needs one. "
                "Call it inside `with keras.ipu.PipelineStage(n)`, or use set_pipeline_stage_assignment."
            )
    if used != set(range(len(used))):
        raise ValueError(f"The pipeline's stages are {sorted(used)}. Number them from 0, with no gaps.")
    return max(len(used), 1)
