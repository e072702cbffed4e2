"""An ONNX graph's stages, memory and operations."""

from __future__ import annotations

import itertools
import math
from typing import Any

from ipusim import schedules
from ipusim.memory import Estimate, Usage, live_bytes
from ipusim.profiles.counts import Operation, Profile, Transfer
from popart._tensors import TensorInfo

VIEWS = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout"})


def profile_of(
    graph: Any,
    infos: dict[str, TensorInfo],
    ipus: list[int],
    counts: dict[str, int],
    batches: int,
    replicas: int,
) -> Profile:
    """`ipus` has each node's IPU, and `counts` how often a step returns each anchor."""
    weights = {one.name for one in graph.initializer}
    weights.update(name for node in graph.node if node.op_type == "Constant" for name in node.output)
    storage: dict[str, str] = {}
    for node in graph.node:
        if node.op_type in VIEWS:
            storage[node.output[0]] = storage.get(node.input[0], node.input[0])

    def stored(names: Any) -> set[str]:
        return {storage.get(name, name) for name in names if name}

    def size(name: str) -> int:
        return infos[name]._bytes if name in infos else 0

    live = live_bytes([stored([*node.input, *node.output]) - weights for node in graph.node], size)
    usages = [Usage() for _ in range(max(ipus, default=0) + 1)]
    uncounted = [set(weights) for _ in usages]
    stage_ipus, operations = [], []
    computed = (item for item in zip(graph.node, ipus, live) if item[0].op_type != "Constant")
    for stage, (ipu, items) in enumerate(itertools.groupby(computed, key=lambda item: item[1])):
        stage_ipus.append(ipu)
        for node, _, alive in items:
            read = stored(node.input) & uncounted[ipu]
            uncounted[ipu] -= read
            usages[ipu].weights += sum(map(size, read))
            usages[ipu].temporaries = max(usages[ipu].temporaries, alive)
            made = sum(size(name) for name in node.output if name not in storage)
            layer = ".".join((node.name or node.op_type).strip("/").split("/"))
            operations.append(
                Operation(node.op_type, layer, stage, _multiply_adds(node, infos), made, sum(map(size, read)))
            )

    def transfer(name: str, to_ipu: bool, count: int) -> Transfer:
        return Transfer(name, to_ipu, infos[name].shape(), infos[name]._on_ipu, size(name), count)

    return Profile(
        model=graph.name,
        framework="PopART",
        replicas=replicas,
        batching=f"{batches} batch(es) on each replica",
        memory=Estimate(usages),
        stage_ipus=stage_ipus or [0],
        schedule=schedules.Schedule(schedules.SEQUENTIAL, len(stage_ipus) or 1, batches, training=False),
        operations=operations,
        transfers=[
            *(transfer(one.name, True, batches * replicas) for one in graph.input),
            *(transfer(name, False, count) for name, count in counts.items()),
        ],
    )


def _multiply_adds(node: Any, infos: dict[str, TensorInfo]) -> int:
    names = [*node.input[:2], node.output[0]]
    if node.op_type not in ("MatMul", "Gemm", "Conv", "ConvTranspose") or not all(n in infos for n in names):
        return 0
    left, right, result = (infos[name].shape() for name in names)
    if node.op_type == "MatMul":
        return math.prod(result) * left[-1]
    if node.op_type == "Gemm":
        return math.prod(left) * result[1]
    return math.prod(result if node.op_type == "Conv" else left) * math.prod(right[1:])
