"""Replays a graph's nodes. Autograd follows the replay, which gives the backward pass."""

from __future__ import annotations

import functools
import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from poptorch._compiler.graph import HALF, Body, Graph, Node, host_dtype
from poptorch._compiler.shapes import flatten
from poptorch._errors import Error
from poptorch._optimizers.rounding import round_in_place, rounded
from poptorch._runtime.ctc import beam_search
from poptorch._runtime.point_clouds import farthest_points
from poptorch._runtime.printing import print_tensor
from poptorch._runtime.saved_tensors import protecting

# One entry for each of the graph's values, and a last one for the loss.
Slots = list[Any]
Step = Callable[[Slots], None]
LOSS = -1

# These only move or pick values, so their results need no rounding.
EXACT = frozenset(
    {"relu", "relu_", "abs", "neg", "clone", "contiguous", "reshape", "flatten", "cat", "stack", "embedding"}
    | {"index", "index_select", "gather", "max_pool1d", "max_pool2d", "max_pool3d", "zeros", "ones"}
)
# Integers are held in 64 bits, as PyTorch's indices must be. The results of these wrap round at 32.
INTEGERS = ("int32", "int64")
MAY_OVERFLOW = frozenset(
    {"add", "sub", "rsub", "subtract", "mul", "multiply", "neg", "abs", "pow", "square", "addcmul"}
    | {"sum", "prod", "cumsum", "cumprod", "scatter_add", "scatter_reduce", "index_put", "index_reduce"}
    | {"matmul", "mm", "bmm", "mv", "dot", "addmm", "baddbmm", "linear", "einsum", "tensordot", "outer"}
    | {"__lshift__", "bitwise_left_shift", "arange", "_to_copy"}
)
# The strides of a real result can differ from those that the trace inferred.
REPLAYED_AS = {"aten.view.default": "aten.reshape.default", "aten.view_as.default": "aten.reshape_as.default"}
LAYOUTS = {
    name: getattr(torch, name)
    for name in ("strided", "contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
}

# The newest poptorch.CPU object of each ID, for graphs that were loaded from a file.
host_calls: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def held_dtype(name: str) -> torch.dtype:
    """The type in which the device's tensors of a type are held and computed."""
    return torch.float32 if name == HALF else torch.int64 if name in INTEGERS else host_dtype(name)


def as_held(tensor: torch.Tensor, dtype: str, *, copy: bool = False) -> torch.Tensor:
    """A tensor of the host, narrowed to the IPU's type, as the device holds it."""
    narrowed = tensor.detach().to(torch.int32 if dtype in INTEGERS else host_dtype(dtype))
    return narrowed.to(held_dtype(dtype), memory_format=torch.contiguous_format, copy=copy).contiguous()


class Program:
    def __init__(
        self,
        graph: Graph,
        nodes: list[Node],
        *,
        keep: Iterable[int],
        loss: int | None = None,
        trap_non_finite: bool = False,
    ) -> None:
        self._graph = graph
        self._trap_non_finite = trap_non_finite
        self._constants = {n: one.to(held_dtype(graph.values[n].dtype)) for n, one in graph.constants.items()}
        last_use = {
            value: position for position, node in enumerate(nodes) for value in (*node.reads, *node.results)
        }
        dead: list[list[int]] = [[] for _ in nodes]
        for value in last_use.keys() - set(keep):
            dead[last_use[value]].append(value)
        steps = [self._step(node, position == loss) for position, node in enumerate(nodes)]
        if loss is not None:
            steps = protecting(graph, nodes, steps)
        self._steps = list(zip(nodes, steps, dead))

    def new_slots(self) -> Slots:
        slots: Slots = [None] * (len(self._graph.values) + 1)
        for number, tensor in self._constants.items():
            slots[number] = tensor
        return slots

    def run(self, slots: Slots) -> Slots:
        for node, step, dead in self._steps:
            try:
                step(slots)
            except (IndexError, RuntimeError) as error:
                _explain(error, node)
                raise
            for value in dead:
                slots[value] = None
        return slots

    def _step(self, node: Node, is_loss: bool = False) -> Step:
        compute = self._compute(node)
        values = self._graph.values
        outputs = [(index, value) for index, value in enumerate(node.outputs) if value is not None]
        inexact = node.name not in EXACT
        to_round = [n for _, n in outputs if inexact and values[n].dtype == HALF and values[n].storage == n]
        to_round_in_place = [n for n in node.writes if inexact and values[n].dtype == HALF]
        overflows = node.name.removesuffix("_") in MAY_OVERFLOW or node.name in MAY_OVERFLOW
        to_wrap = [n for n in node.results if overflows and values[n].dtype in INTEGERS]

        def step(slots: Slots) -> None:
            result = compute(slots)
            results = (result,) if isinstance(result, torch.Tensor) else flatten(result)
            for index, value in outputs:
                slots[value] = results[index]
            for value in to_round:
                slots[value] = rounded(slots[value])
            for value in to_round_in_place:
                round_in_place(slots[value])
            for value in to_wrap:
                slots[value].data.copy_(slots[value].int())
            if is_loss:  # a copy, so that whatever forward does to the loss next cannot reach the gradient
                slots[LOSS] = slots[outputs[0][1]].clone()

        if self._trap_non_finite and not node.constant:
            return _trapping(node, step if node.differentiable else torch.no_grad()(step))
        return step if node.differentiable else torch.no_grad()(step)

    def _compute(self, node: Node) -> Callable[[Slots], Any]:
        if node.bodies:
            bodies = [self._body(body) for body in node.bodies]
            control = _for_loop if node.name == "for_loop" else _cond
            return lambda slots: control(slots, bodies, *_decode(node.args, slots))
        if node.op == "aten.view.dtype":  # the bits that it reads are those of the IPU's type
            (source,), (result,) = node.reads, node.results
            before, after = (self._graph.values[value].dtype for value in (source, result))
            return lambda slots: (
                slots[source].to(host_dtype(before)).view(host_dtype(after)).to(held_dtype(after))
            )
        if node.op == "ipu.host_call":
            return lambda slots: _host_call(self._graph, *_decode(node.args, slots))
        function = _resolve(node.op)
        if any(_has_value(argument) for argument in node.kwargs.values()):
            return lambda slots: function(
                *_decode(node.args, slots), **{k: _decode(v, slots) for k, v in node.kwargs.items()}
            )
        function = functools.partial(function, **{k: _decode(v, []) for k, v in node.kwargs.items()})
        fixed = [None if _has_value(argument) else _decode(argument, []) for argument in node.args]
        varying = [(index, argument) for index, argument in enumerate(node.args) if _has_value(argument)]
        tensors = [(index, argument["value"]) for index, argument in varying if isinstance(argument, dict)]
        lists = [(index, argument) for index, argument in varying if isinstance(argument, list)]

        def compute(slots: Slots) -> Any:
            args = fixed.copy()
            for index, value in tensors:
                args[index] = slots[value]
            for index, argument in lists:
                args[index] = _decode(argument, slots)
            return function(*args)

        return compute

    def _body(self, body: Body) -> Callable[[Slots, Sequence[torch.Tensor]], list[torch.Tensor]]:
        steps = [self._step(node) for node in body.nodes]

        def run(slots: Slots, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            for value, tensor in zip(body.inputs, inputs):
                slots[value] = tensor.clone()
            for step in steps:
                step(slots)
            return [slots[value].clone() for value in body.outputs]

        return run


def _explain(error: Exception, node: Node) -> None:
    """A replay's traceback has none of the user's lines, so the message says where. The type stays."""
    text = str(error)
    if re.search("out of (range|bounds)", text):
        remedy = (
            " Every index or label must be less than the number of rows or classes there: check the data."
        )
    else:
        remedy = ""
    error.args = (f"{text}\nRaised by {node.name} in {node.location}.{remedy}",)


def _has_value(argument: Any) -> bool:
    return any(isinstance(leaf, dict) and "value" in leaf for leaf in flatten(argument))


def _decode(argument: Any, slots: Slots) -> Any:
    if isinstance(argument, list):
        return [_decode(item, slots) for item in argument]
    if not isinstance(argument, dict):
        return argument
    if "value" in argument:
        return slots[argument["value"]]
    if "dtype" in argument:
        return held_dtype(argument["dtype"])
    return LAYOUTS[argument["layout"]] if "layout" in argument else torch.device("cpu")


def _resolve(op: str) -> Callable[..., Any]:
    if op.startswith("ipu."):
        return OWN_OPERATIONS[op]
    _, name, overload = REPLAYED_AS.get(op, op).split(".")
    return getattr(getattr(torch.ops.aten, name), overload)._op


def _trapping(node: Node, step: Step) -> Step:
    def finite(slots: Slots, values: list[int]) -> bool:
        return all(slots[value] is None or bool(slots[value].isfinite().all()) for value in values)

    def trapped(slots: Slots) -> None:
        clean = finite(slots, node.reads)
        step(slots)
        if clean and not finite(slots, node.results):
            raise Error(
                f"Floating point exception: {node.name} overflowed, divided by zero or gave NaN.",
                "poplar_application_runtime_error",
                node.location,
            )

    return trapped


def _for_loop(slots: Slots, bodies: list[Any], count: int, carried: list[torch.Tensor]) -> list[torch.Tensor]:
    for _ in range(count):
        carried = bodies[0](slots, carried)
    return carried


def _cond(slots: Slots, bodies: list[Any], condition: torch.Tensor, *inputs: list[torch.Tensor]) -> Any:
    branch = 0 if condition else 1
    return bodies[branch](slots, inputs[branch])


def _host_call(
    graph: Graph, name: str, inputs: list[torch.Tensor], input_types: list[str], output_types: list[str]
) -> Any:
    if name not in graph.host_functions:
        if name not in host_calls:
            raise Error(
                f"The executable calls poptorch.CPU(..., {name!r}). Create that object before running it."
            )
        graph.host_functions[name] = host_calls[name]._function
    arguments = [tensor.to(host_dtype(dtype), copy=True) for tensor, dtype in zip(inputs, input_types)]
    results = flatten(graph.host_functions[name](*arguments))
    return [tensor.to(held_dtype(dtype), copy=True) for tensor, dtype in zip(results, output_types)]


OWN_OPERATIONS: dict[str, Callable[..., Any]] = {
    "ipu.checkpoint": lambda tensor: tensor,
    "ipu.identity_loss": lambda tensor: tensor,
    "ipu.print": print_tensor,
    "ipu.farthest_points": farthest_points,
    "ipu.ctc_beam_search": beam_search,
}
