"""What the operations of a graph need, and which variables they write."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow import graphs

WRITES = (
    "AssignVariableOp",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
    "ResourceApply",
    "ResourceScatter",
    "ResourceSparseApply",
    "ResourceStridedSliceAssign",
)


def needed_by(
    ends: Iterable[Any], *, fed: Collection[Any] = (), without: Collection[tf.Operation] = ()
) -> list[tf.Operation]:
    """The operations that running `ends` runs, in the order in which they were made.

    `fed` has references to tensors that need no computing.
    """
    found: set[tf.Operation] = set()
    waiting = list(ends)
    while waiting:
        end = waiting.pop()
        if isinstance(end, tf.Tensor) and end.ref() in fed:
            continue
        operation = end if isinstance(end, tf.Operation) else end.op
        if operation not in found and operation not in without:
            found.add(operation)
            waiting += [*operation.inputs, *operation.control_inputs]
    return sorted(found, key=lambda operation: operation._id)


def following(starts: Collection[tf.Operation], among: Iterable[tf.Operation]) -> list[tf.Operation]:
    """The operations that wait for any of `starts`. `among` is in the order of making."""
    reached = set(starts)
    found = []
    for operation in among:
        sources = [*(one.op for one in operation.inputs), *operation.control_inputs]
        if operation not in reached and not reached.isdisjoint(sources):
            reached.add(operation)
            found.append(operation)
    return found


def variables_used(operations: Iterable[tf.Operation]) -> set[tf.Operation]:
    """The VarHandleOp of each."""
    handles = (one for operation in operations for one in operation.inputs if one.dtype == tf.resource)
    return {source for one in handles if (source := graphs.storage(one).op).type == "VarHandleOp"}


def variables_written(operations: Iterable[tf.Operation]) -> set[tf.Operation]:
    return variables_used(filter(writes, operations))


def writes(operation: tf.Operation) -> bool:
    called = (one for body in graphs.bodies(operation) for one in body.get_operations())
    return operation.type.startswith(WRITES) or any(map(writes, called))
