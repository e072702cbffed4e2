"""Where each node of a graph runs, and the marks on nodes that say so."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

from popart._enums import VirtualGraphMode
from popart._errors import popart_exception
from popart._options import SessionOptions
from popart._tensors import TensorInfo

# Attributes that Builder puts on nodes. They are no part of ONNX, and all begin with two underscores.
IPU = "__ipu_number"
STAGE = "__pipeline_stage"
RECOMPUTED = "__recompute_output_in_backward_pass"
DETACHED = "__detach"

Marks = dict[str, int]


@dataclass(frozen=True)
class Placement:
    # For each node.
    marks: list[Marks]
    stages: list[int]
    # For each stage.
    stage_ipus: list[int]


def take_marks(graph: Any) -> list[Marks]:
    """Each node's marks, which are removed from it, as onnxruntime would refuse them."""
    found = []
    for node in graph.node:
        marks = [one for one in node.attribute if one.name.startswith("__")]
        found.append({one.name: one.i for one in marks})
        for mark in marks:
            node.attribute.remove(mark)
    return found


def place(
    graph: Any, marks: list[Marks], infos: dict[str, TensorInfo], options: SessionOptions, ipus: int
) -> Placement:
    """`ipus` is how many each replica may use."""
    if options.virtualGraphMode == VirtualGraphMode.Manual:
        node_ipus = [_marked_ipu(node, own) for node, own in zip(graph.node, marks)]
    else:
        node_ipus = _spread(graph, infos, ipus if options.virtualGraphMode == VirtualGraphMode.Auto else 1)
    computed = [node.op_type != "Constant" for node in graph.node]
    if options.enablePipelining:
        keys = [own.get(STAGE, ipu) for own, ipu in zip(marks, node_ipus)]
        _check_flow(graph, keys)
    else:
        keys = _runs(node_ipus, computed)
    places = sorted(set(itertools.compress(zip(keys, node_ipus), computed))) or [(0, 0)]
    if len(dict(places)) < len(places):
        raise popart_exception(
            "A pipeline stage is on two IPUs. Give each virtualGraph its own pipelineStage."
        )
    if options.enablePipelining and len(places) < 2:
        raise popart_exception("Pipelining needs more than one IPU. Set virtualGraphMode, and acquire more.")
    stage_of = {key: stage for stage, (key, _) in enumerate(places)}
    return Placement(marks, [stage_of.get(key, 0) for key in keys], [ipu for _, ipu in places])


def _runs(ipus: list[int], computed: list[bool]) -> list[int]:
    """Number the nodes so that the number rises wherever the IPU changes."""
    numbers, number, latest = [], 0, None
    for ipu, counts in zip(ipus, computed):
        if counts and ipu != latest:
            number, latest = number + 1, ipu
        numbers.append(number)
    return numbers


def _marked_ipu(node: Any, marks: Marks) -> int:
    if IPU not in marks and node.op_type != "Constant":
        raise popart_exception(f"{node.name or node.op_type} is on no IPU. Add it in Builder.virtualGraph.")
    return marks.get(IPU, 0)


def _spread(graph: Any, infos: dict[str, TensorInfo], ipus: int) -> list[int]:
    """Cut the nodes, in their order, into parts of about equal memory."""
    weights = {one.name for one in graph.initializer}
    costs = [
        sum(infos[name]._bytes for name in {*weights.intersection(node.input), *node.output} if name in infos)
        for node in graph.node
    ]
    total, placed, ipu = sum(costs) or 1, [], 0
    for before in itertools.accumulate([0, *costs[:-1]]):
        ipu = min(ipu + (before >= total * (ipu + 1) / ipus), ipus - 1)
        placed.append(ipu)
    return placed


def _check_flow(graph: Any, stages: list[int]) -> None:
    made_in: dict[str, int] = {}
    for node, stage in zip(graph.node, stages):
        if node.op_type == "Constant":
            continue
        for name in node.input:
            if made_in.get(name, stage) > stage:
                raise popart_exception(
                    f"{node.name or node.op_type} is in pipeline stage {stage}, but needs {name} from stage "
                    f"{made_in[name]}. Data can only move to later stages: number them with pipelineStage."
                )
        made_in.update(dict.fromkeys(node.output, stage))
