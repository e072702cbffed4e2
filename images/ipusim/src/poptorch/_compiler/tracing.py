"""Running a model's `forward` under the tracer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import nn

from poptorch._arguments import replica_groups, structures
from poptorch._arguments.batching import Batching
from poptorch._arguments.signature import Signature
from poptorch._compiler.cleanup import cleaned_up
from poptorch._compiler.custom_gradients import advise_of_skipped
from poptorch._compiler.dispatcher import recording
from poptorch._compiler.explanations import explained
from poptorch._compiler.graph import Graph, check_dense
from poptorch._compiler.traced import Traced, active
from poptorch._compiler.tracer import Tracer
from poptorch.options import Options


def named_state(model: nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def trace(
    model: nn.Module,
    signature: Signature,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: Options,
    *,
    training: bool,
) -> tuple[Graph, structures.Layout, Any]:
    """The graph of one micro-batch, the layout of its outputs, and those outputs, which have no data."""
    batching = Batching.of(options)
    groups = replica_groups.of_weights(model, batching.replicas)

    def micro_batch(tensor: torch.Tensor) -> Traced:
        check_dense(tensor)
        if tensor.numel() == 0:
            tracer.checker.report("an input of no elements", "Leave it out, or pad it.")
        return tracer.variable(batching.micro_shape(tensor), tensor.dtype)

    with _as_on_one_replica(model, groups):
        tracer = Tracer(named_state(model), options, training=training)
        args, kwargs = structures.map_tensors((args, kwargs), micro_batch)
        graph = tracer.graph
        graph.inputs = [tracer.number_of(one) for one in signature.tensors(signature.bind(args, kwargs))]
        with (
            cleaned_up(model, tracer),
            _scopes(model, tracer),
            _unvalidated(),
            explained(tracer),
            recording(tracer),
        ):
            result = model(*args, **kwargs)
    if training:
        advise_of_skipped(model, tracer.skipped_in_backward)
    layout = structures.layout_of(result)
    structures.check_returnable(layout)
    graph.outputs = [tracer.number_of(tensor) for tensor in structures.tensors_in(result)]
    graph.groups = {name: each for name, each in groups.items() if name in graph.state}
    return graph, layout, result


@contextlib.contextmanager
def _as_on_one_replica(model: nn.Module, grouped: Iterable[str]) -> Iterator[None]:
    """Show forward one entry of each weight that has a replicaGrouping."""
    weights = [model.get_parameter(name) for name in grouped]
    entries = {id(weight): nn.Parameter(weight.data[0], weight.requires_grad) for weight in weights}
    places = [
        (module._parameters, name, weight)
        for module in model.modules()
        for name, weight in module._parameters.items()
        if id(weight) in entries
    ]
    for table, name, weight in places:
        table[name] = entries[id(weight)]
    try:
        yield
    finally:
        for table, name, weight in places:
            table[name] = weight


@contextlib.contextmanager
def _unvalidated() -> Iterator[None]:
    """Turn off the checks of torch.distributions, which read data."""
    distribution = torch.distributions.Distribution
    before = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(before)


@contextlib.contextmanager
def _scopes(model: nn.Module, tracer: Tracer) -> Iterator[None]:
    names = {id(module): name for name, module in model.named_modules()}

    def enter(module: nn.Module, inputs: Any) -> None:
        if active() is tracer:
            tracer.scopes.append(names.get(id(module), tracer.scopes[-1]))

    def leave(module: nn.Module, inputs: Any, outputs: Any) -> None:
        if active() is tracer:
            tracer.scopes.pop()

    hooks = nn.modules.module
    with hooks.register_module_forward_pre_hook(enter), hooks.register_module_forward_hook(leave):
        yield
