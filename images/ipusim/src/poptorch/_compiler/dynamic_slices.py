"""Slices such as x[start : start + 5], whose start is known only at run time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from poptorch._compiler.tracer import Tracer

SIGNS = {"add": 1, "sub": -1}


def rows(length: int, start: torch.Tensor, size: int, step: int) -> torch.Tensor:
    """The positions of a slice. One that passes the end wraps round to the start, as on the SDK."""
    return (torch.arange(0, size, step) + start.reshape(()).long()) % length


def check_size(tracer: Tracer, length: int, size: int, step: int) -> None:
    if length % size:
        tracer.checker.report(
            f"a dynamic slice of size {size}, which does not divide its dimension of {length}",
            "Pad the dimension to a multiple of the size, or use index_select.",
            # With a step, the size that counts may be that of the result.
            certain=length % len(range(0, size, step)) != 0,
        )


def taken(tracer: Tracer, tensor: torch.Tensor, index: Any) -> tuple[torch.Tensor, Any]:
    """Take the dynamic slices of `tensor[index]`. Returns the result, and the index that is left to apply."""
    parts = list(index) if isinstance(index, tuple) else [index]
    found = False
    for position, part in enumerate(parts):
        size = _size(tracer, part) if isinstance(part, slice) else None
        if size is None:
            continue
        # One page of the SDK's guide allows this, and another does not.
        remedy = "Use poptorch.dynamic_slice."
        tracer.checker.report("a slice that starts at a tensor", remedy, certain=False)
        if any(one is Ellipsis for one in parts[:position]):
            dim = tensor.dim() - sum(one is not None for one in parts[position:])
        else:
            dim = sum(one is not None for one in parts[:position])
        length, step = tensor.shape[dim], part.step or 1
        check_size(tracer, length, size, step)
        tensor = tensor.index_select(dim, rows(length, part.start, size, step))
        parts[position], found = slice(None), True
    return tensor, tuple(parts) if found else index


def _size(tracer: Tracer, part: slice) -> int | None:
    """The distance between the ends of a slice, if they vary and it does not."""
    ends = (part.start, part.stop)
    if not all(isinstance(end, torch.Tensor) and tracer.holds(end) for end in ends):
        return None
    (first, start), (second, stop) = (_origin(tracer, tracer.number_of(end)) for end in ends)
    varies = not tracer.is_constant(part.start)
    return stop - start if varies and first == second and stop > start else None


def _origin(tracer: Tracer, value: int) -> tuple[int, int]:
    """A value as an earlier one, and the whole number that was added to it."""
    offset = 0
    for node in reversed(tracer.nodes):
        if tracer.graph.storage(value) in map(tracer.graph.storage, node.writes):
            break
        if node.outputs == [value] and node.name in SIGNS and type(node.args[1]) is int:
            offset += SIGNS[node.name] * node.args[1] * node.kwargs.get("alpha", 1)
            value = node.reads[0]
    return value, offset
