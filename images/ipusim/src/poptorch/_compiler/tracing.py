"""Running a model's `forward` under the tracer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from poptorch._arguments import structures
from poptorch._arguments.batching import Batching
from poptorch._arguments.signature import Signature
from poptorch._compiler.custom_gradients import advise_of_skipped
from poptorch._compiler.graph import Graph
from poptorch._compiler.leftovers import tidied
from poptorch._compiler.mistakes import explained
from poptorch._compiler.traced import Traced, active
from poptorch._compiler.tracer import Tracer


def named_state(model: nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def trace(
    model: nn.Module,
    signature: Signature,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    batching: Batching,
    *,
    training: bool,
) -> tuple[Graph, structures.Layout]:
    """The graph of one micro-batch, and the layout of its outputs."""
    tracer = Tracer(named_state(model), training=training)

    def micro_batch(tensor: torch.Tensor) -> Traced:
        # The IPU has one type of index, where PyTorch's operations insist on int64.
        dtype = torch.int64 if tensor.dtype == torch.int32 else tensor.dtype
        return tracer.variable(batching.micro_shape(tensor), dtype)

    args, kwargs = structures.map_tensors((args, kwargs), micro_batch)
    tracer.graph.inputs = [tracer.number_of(one) for one in signature.tensors(signature.bind(args, kwargs))]
    with tidied(model, tracer), _scopes(model, tracer), explained(tracer), tracer.recording():
        result = model(*args, **kwargs)
    if training:
        advise_of_skipped(model, tracer.skipped_in_backward)
    layout = structures.layout_of(result)
    structures.check_returnable(layout)
    tracer.graph.outputs = [tracer.number_of(tensor) for tensor in structures.tensors_in(result)]
    return tracer.graph, layout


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
