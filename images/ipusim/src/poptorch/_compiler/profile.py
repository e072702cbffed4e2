"""Counts a graph's operations and transfers, for its profile."""

from __future__ import annotations

from collections.abc import Iterator

from ipusim import memory, schedules
from ipusim.profiles.counts import Operation, Profile, Transfer
from poptorch._arguments.batching import Batching
from poptorch._arguments.structures import Layout
from poptorch._compiler.executable import Executable
from poptorch._compiler.graph import Graph, Node
from poptorch._compiler.memory import ELEMENT_BYTES, Estimator
from poptorch.enums import OutputMode
from poptorch.options import Options

# The position of the left factor among the arguments.
PRODUCTS = {"linear": 0, "matmul": 0, "mm": 0, "bmm": 0, "mv": 0, "addmm": 1, "baddbmm": 1}


def profile_of(name: str, executable: Executable, estimator: Estimator) -> Profile:
    options, training = estimator.options, estimator.optimizer is not None
    batching = Batching.of(options)
    pipelined = options.execution_strategy["kind"] == "pipelined"
    alternatives = () if executable.memory.fits else estimator.alternatives(executable.micro_batch)
    return Profile(
        model=name,
        framework="PopTorch",
        replicas=batching.replicas,
        batching=f"{batching.spell_out(executable.micro_batch)} samples",
        memory=executable.memory,
        stage_ipus=[stage.ipu for stage in executable.stages],
        schedule=schedules.Schedule(
            schedules.GROUPED if pipelined else schedules.SEQUENTIAL,
            len(executable.stages),
            batching.accumulation if training else batching.iterations,
            training,
        ),
        operations=list(_operations(executable)),
        transfers=list(_transfers(executable, options, training)),
        remedies=memory.remedies(alternatives),
    )


def _size(graph: Graph, value: int) -> int:
    return graph.values[value].elements * ELEMENT_BYTES[graph.values[value].dtype]


def _repeated(nodes: list[Node], times: int = 1) -> Iterator[tuple[Node, int]]:
    for node in nodes:
        if not node.bodies:
            yield node, times
        for body in node.bodies:
            yield from _repeated(body.nodes, times * (node.args[0] if node.name == "for_loop" else 1))


def _operations(executable: Executable) -> Iterator[Operation]:
    graph = executable.graph
    uncounted = {stage.ipu: {*graph.state.values(), *graph.constants} for stage in executable.stages}
    for index, stage in enumerate(executable.stages):
        for node, times in _repeated(graph.nodes[stage.start : stage.end]):
            weights = uncounted[stage.ipu].intersection(map(graph.storage, node.reads))
            uncounted[stage.ipu] -= weights
            made = [value for value in node.outputs if value is not None and graph.storage(value) == value]
            yield Operation(
                node.name,
                node.scope,
                index,
                multiply_adds=times * _multiply_adds(graph, node),
                result_bytes=sum(_size(graph, value) for value in made),
                weight_bytes=sum(_size(graph, value) for value in weights),
            )


def _multiply_adds(graph: Graph, node: Node) -> int:
    if node.name in PRODUCTS:
        left = graph.values[node.args[PRODUCTS[node.name]]["value"]]
        return graph.values[node.results[0]].elements * left.shape[-1]
    if node.name.startswith("conv") and len(node.reads) > 1:
        source, kernel = (graph.values[argument["value"]] for argument in node.args[:2])
        transposed = "transpose" in node.name or (node.name == "convolution" and node.args[6])
        positions = source if transposed else graph.values[node.results[0]]
        return positions.elements * kernel.elements // kernel.shape[0]
    return 0


def _tensor_names(name: str, layout: Layout) -> Iterator[str]:
    if "shape" in layout:
        yield name
    items = layout.get("items", ())
    for key, item in zip(layout.get("keys", range(len(items))), items):
        yield from _tensor_names(f"{name}[{key!r}]", item)


def _transfers(executable: Executable, options: Options, training: bool) -> Iterator[Transfer]:
    graph, batching = executable.graph, Batching.of(options)

    def transfer(name: str, value: int, to_ipu: bool, count: int) -> Transfer:
        dtype = graph.values[value].dtype.replace("int64", "int32")
        return Transfer(name, to_ipu, graph.values[value].shape, dtype, _size(graph, value), count)

    def returned(mode: OutputMode, period: int) -> int:
        if mode == OutputMode.Default:
            mode, period = options.output_mode, options.output_return_period
        every = mode in (OutputMode.All, OutputMode.EveryN) or (mode == OutputMode.Default and not training)
        return batching.runs // period if every else batching.replicas

    if options.synthetic_data:
        return
    names = (name for item in executable.signature.compiled.items() for name in _tensor_names(*item))
    for name, value in zip(names, graph.inputs):
        yield transfer(name, value, True, batching.pieces)
    for name, value in zip(_tensor_names("output", executable.output_layout), graph.outputs):
        yield transfer(name, value, False, returned(OutputMode.Default, 1))
    for name, mode, period in options.anchored_tensors.values():
        yield transfer(name, executable.value_of(name), False, returned(mode, period))
