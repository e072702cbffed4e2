"""Sizes and counts, read off a TensorFlow graph."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow.compat.v2 as tf
from tensorflow.python.ops.resource_variable_ops import get_eager_safe_handle_data

from ipusim.memory import live_bytes
from ipusim.profiles.counts import Transfer

VIEWS = frozenset({"Identity", "Reshape", "ExpandDims", "Squeeze", "StopGradient", "EnsureShape"})
NOT_COMPUTED = frozenset({"Const", "ReadVariableOp", "Shape", "ShapeN", "NoOp"})
# Of arguments, and of TensorFlow 1's loops and branches.
PASSED_ON = frozenset({"Enter", "Exit", "Switch", "Merge", "NextIteration"})
PLUMBING = frozenset({"Placeholder", "VarHandleOp", "LoopCond", *PASSED_ON})
CONVOLUTIONS = frozenset({"Conv2D", "Conv3D", "DepthwiseConv2dNative"})
PRODUCTS = {
    "MatMul": "transpose_a",
    "BatchMatMul": "adj_x",
    "BatchMatMulV2": "adj_x",
    "BatchMatMulV3": "adj_x",
}


def elements(tensor: Any) -> int:
    """A dimension that is not known counts as 1."""
    return math.prod(1 if size is None else size for size in _sizes(tensor))


def _sizes(tensor: Any) -> list[int | None]:
    # Under TensorFlow 1's behaviour, a shape's own items are not numbers.
    return tensor.shape.as_list() if tensor.shape.rank else []


def size(tensor: Any) -> int:
    if tensor.dtype in (tf.resource, tf.variant, tf.string):
        return 0
    return elements(tensor) * min(tensor.dtype.size, 4)


def storage(tensor: Any) -> Any:
    """The tensor of which this is a view, or itself."""
    while tensor.op.type in VIEWS or tensor.op.type in PASSED_ON:
        tensor = tensor.op.inputs[0]
    return tensor


def activations(tensors: Iterable[Any]) -> dict[str, int]:
    """The size of each storage by its name, without weights and constants."""
    stored = map(storage, tensors)
    return {one.name: size(one) for one in stored if one.op.type not in NOT_COMPUTED}


def result_bytes(operation: Any) -> int:
    return 0 if operation.type in VIEWS else sum(activations(operation.outputs).values())


def peak_bytes(operations: list[Any]) -> int:
    uses = [activations([*one.inputs, *one.outputs]) for one in operations]
    sizes = {name: count for used in uses for name, count in used.items()}
    return max(live_bytes(uses, sizes.__getitem__), default=0)


def multiply_adds(operation: Any) -> int:
    inputs = operation.inputs
    if operation.type in PRODUCTS and inputs[0].shape.rank:
        inner = _sizes(inputs[0])[-2 if operation.get_attr(PRODUCTS[operation.type]) else -1]
        return elements(operation.outputs[0]) * (inner or 1)
    if operation.type in CONVOLUTIONS and operation.outputs[0].shape.rank:
        channels = _sizes(operation.outputs[0])[
            1 if operation.get_attr("data_format").startswith(b"NC") else -1
        ]
        return elements(operation.outputs[0]) * elements(inputs[1]) // (channels or 1)
    return 0


def bodies(operation: Any) -> Iterator[Any]:
    """The graphs that a loop, a branch or a call runs."""
    for _, value in sorted(operation.node_def.attr.items()):
        for called in (value.func, *value.list.func):
            graph = getattr(operation.graph._functions.get(called.name), "graph", None)
            if graph is not None:
                yield graph


def variable_behind(handle: Any) -> tuple[int, int] | None:
    """What identifies the variable that a tensor is a handle of, in any graph, and its size."""
    if handle.dtype != tf.resource:
        return None
    while not isinstance(handle, tf.__internal__.EagerTensor):
        handle = storage(handle)
        captures = getattr(handle.graph, "captures", ())
        outer = next((outer for outer, inner in captures if inner is handle), None)
        if outer is None:
            break
        handle = outer
    described = get_eager_safe_handle_data(handle).shape_and_type
    if len(described) != 1:  # such as an iterator
        return None
    return id(handle), size(tf.TensorSpec(tf.TensorShape(described[0].shape), described[0].dtype))


def transfers(name: str, structure: Any, *, to_ipu: bool, count: int) -> list[Transfer]:
    return [
        Transfer(
            name + "".join(f"[{key!r}]" for key in path),
            to_ipu,
            one.shape.as_list() if one.shape.rank else [],
            one.dtype.name,
            size(one),
            count,
        )
        for path, one in zip(tf.__internal__.nest.yield_flat_paths(structure), tf.nest.flatten(structure))
        if isinstance(one, (tf.Tensor, tf.TensorSpec))
    ]
