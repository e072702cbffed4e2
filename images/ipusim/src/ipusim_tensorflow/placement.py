"""Marks operations with their pipeline stage as they are made, and reads a traced program back by stage."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v2 as tf

from ipusim_tensorflow import graphs

STAGE = "_ipu_stage"
# The "stage" of what the simulator adds to a graph, which hardware would not run.
OWN = -1
BACKWARD = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/")


def in_stage(stage: int | None) -> AbstractContextManager[None]:
    """With None, operations get no mark."""
    mark = None if stage is None else tf.compat.v1.AttrValue(i=stage)
    return tf.compat.v1.get_default_graph()._attr_scope({STAGE: mark})


@dataclass(frozen=True)
class Placed:
    operation: Any
    stage: int

    @property
    def is_backward(self) -> bool:
        return bool(BACKWARD.search(self.operation.name))


def walk(operations: Iterable[Any], outer_stage: int = 0) -> Iterator[Placed]:
    """The operations, with those of the loops and functions that they call.

    One with no mark is in the last stage that it reads from.
    """
    stages: dict[Any, int] = {}
    for operation in operations:
        if operation.type == "Placeholder":  # those of a loop's condition are only half made
            continue
        attributes = operation.node_def.attr
        if STAGE in attributes:
            stage = attributes[STAGE].i
        else:
            stage = max([outer_stage, *(stages.get(one.op, 0) for one in operation.inputs)])
        stages[operation] = stage
        bodies = list(graphs.bodies(operation))
        if stage != OWN and not bodies and operation.type not in graphs.PLUMBING:
            yield Placed(operation, stage)
        for body in bodies:
            yield from walk(body.get_operations(), max(stage, 0))
