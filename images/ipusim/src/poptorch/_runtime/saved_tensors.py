"""Keeps what the backward pass needs from being overwritten by operations in place.

The SDK differentiates a graph in which every result is a new tensor. So it trains a model that autograd
refuses, such as one with `Dropout(inplace=True)` after a ReLU.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from poptorch._compiler.graph import Graph, Node


def protecting(graph: Graph, nodes: list[Node], steps: list[Callable[[Any], None]]) -> list[Any]:
    """The steps of the nodes, changed so that autograd saves a copy of what is later overwritten."""
    overwritten: set[int] = set()
    protected = []
    for node, step in zip(reversed(nodes), reversed(steps)):
        read = [graph.storage(value) for value in node.reads]
        written = {graph.storage(value) for value in node.writes}
        # Autograd copes with an operation that overwrites its own input, unless it reads it twice: x *= x.
        at_risk = overwritten | {storage for storage in written if read.count(storage) > 1}
        if node.differentiable and any(graph.storage(v) in at_risk for v in (*node.reads, *node.results)):
            step = _copying(step, [value for value in node.reads if graph.storage(value) not in at_risk])
        protected.append(step)
        overwritten |= written
    return protected[::-1]


def _copying(step: Callable[[Any], None], lasting: list[int]) -> Callable[[Any], None]:
    """Copy whatever the step saves, except the `lasting` values, which nothing overwrites."""

    def run(slots: Any) -> None:
        addresses = {_address(slots[value]) for value in lasting}

        def pack(tensor: Tensor) -> tuple[Tensor, int]:
            kept = tensor.detach() if _address(tensor) in addresses else tensor.detach().clone()
            return kept, kept._version

        with saved_tensors_hooks(pack, _unpack):
            step(slots)

    return run


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _unpack(packed: tuple[Tensor, int]) -> Tensor:
    tensor, version = packed
    if tensor._version != version:  # hooks turn off autograd's own check of this
        raise RuntimeError(
            "An operation in place has overwritten a tensor that the backward pass needs. "
            "Use the form that returns a new tensor."
        )
    return tensor
