"""An ONNX graph as a list of PyTorch calls. Autograd follows them, which gives the backward pass."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import onnx
from torch import Tensor

from popart._errors import popart_exception, refuse
from popart._placement import DETACHED, Marks
from popart._tensors import TensorInfo
from popart._torch.operators import NEUTRAL, OPERATORS, held

REMEDY = "PopART's page in Podbay's manual lists what training supports."


@dataclass(frozen=True)
class Call:
    name: str
    function: Callable[..., Any]
    inputs: list[str]
    outputs: list[str]
    # The tensors that nothing needs after it.
    dead: list[str]


class Program:
    def __init__(
        self, model: Any, marks: list[Marks], infos: dict[str, TensorInfo], keep: Collection[str]
    ) -> None:
        """Raises popart_exception for an operator that cannot be run."""
        nodes, opset = model.graph.node, next(one.version for one in model.opset_import if not one.domain)
        last_use = {name: at for at, node in enumerate(nodes) for name in node.input if name not in keep}
        self._halves = {name for name, info in infos.items() if info.data_type() == "FLOAT16"}
        self._calls = []
        for at, (node, own) in enumerate(zip(nodes, marks)):
            function = Tensor.detach if DETACHED in own else _bound(node, opset)
            outputs = list(node.output if node.op_type == "Split" else node.output[:1])
            for name in node.output[len(outputs) :]:
                if name and (name in last_use or name in keep):
                    refuse(f"In training, the output {name} of {node.op_type}", "Use only its first output.")
            dead = [name for name in set(node.input) if name and last_use.get(name) == at]
            self._calls.append(Call(node.name or node.op_type, function, list(node.input), outputs, dead))

    def run(self, values: dict[str, Any]) -> None:
        """Compute the graph from its inputs and weights in `values`, leaving there the tensors to keep."""
        for call in self._calls:
            try:
                results = call.function(*(values[name] if name else None for name in call.inputs))
            except (IndexError, RuntimeError, ValueError) as error:
                raise popart_exception(f"{call.name} failed: {error}") from None
            for name, result in zip(call.outputs, [results] if isinstance(results, Tensor) else results):
                values[name] = result.half().float() if name in self._halves else result
            for name in call.dead:
                del values[name]


def _bound(node: Any, opset: int) -> Callable[..., Any]:
    """A node's function, with its attributes."""
    if node.domain not in ("", "ai.onnx") or node.op_type not in OPERATORS:
        refuse(f"Training the operator {f'{node.domain}.' if node.domain else ''}{node.op_type}", REMEDY)
    function, attributes = OPERATORS[node.op_type], {}
    signature = inspect.signature(function)
    for attribute in node.attribute:
        name, value = attribute.name, onnx.helper.get_attribute_value(attribute)
        if name in signature.parameters:
            attributes[name] = (
                held(onnx.numpy_helper.to_array(value)) if isinstance(value, onnx.TensorProto) else value
            )
        elif value not in NEUTRAL.get(name, ()):
            refuse(f"Training {node.op_type} with {name}={value!r}", REMEDY)
    implied = {"opset": opset, "outputs": len(node.output)}
    attributes.update({name: value for name, value in implied.items() if name in signature.parameters})
    try:
        signature.bind(*node.input, **attributes)
    except TypeError:
        refuse(f"Training {node.op_type} with {len(node.input)} inputs", REMEDY)
    return functools.partial(function, **attributes)
