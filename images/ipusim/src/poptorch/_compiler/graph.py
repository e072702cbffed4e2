"""The graph of operations. It is plain data, so that it can be hashed, cached and exported."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from poptorch._errors import Error

HALF = "float16"
FLOAT = "float32"
BEFORE_ANY_BLOCK = -1


@dataclass
class Value:
    """A tensor. Views share the `storage` of their base, which is that value's own number."""

    shape: list[int]
    dtype: str
    storage: int

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


@dataclass
class Body:
    """The inside of a loop, or of one branch."""

    inputs: list[int]
    nodes: list[Node]
    outputs: list[int]


@dataclass
class Node:
    """`op` is "aten.<name>.<overload>" or "ipu.<name>". Values are named by their numbers."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any]
    reads: list[int]
    outputs: list[int | None]
    writes: list[int] = field(default_factory=list)
    differentiable: bool = True
    constant: bool = False
    block: int = BEFORE_ANY_BLOCK
    scope: str = ""
    bodies: list[Body] = field(default_factory=list)
    # What comes before the names of its results. None, in the first format of exports, means the scope.
    prefix: str | None = None

    @property
    def name(self) -> str:
        return self.op.split(".")[1]

    @property
    def location(self) -> str:
        return f"the module {self.scope}" if self.scope else "forward"

    @property
    def results(self) -> list[int]:
        return [*(value for value in self.outputs if value is not None), *self.writes]


@dataclass
class Graph:
    values: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    # Parameters and buffers that forward uses, by name.
    state: dict[str, int] = field(default_factory=dict)
    constants: dict[int, torch.Tensor] = field(default_factory=dict)
    # The name and requested IPU of each block.
    blocks: list[tuple[str, int | None]] = field(default_factory=list)
    # For a weight with a replicaGrouping, which entry along its first dimension each replica sees.
    groups: dict[str, list[int]] = field(default_factory=dict)
    # The function of each poptorch.CPU that forward calls, by ID. They are code, and never saved.
    host_functions: dict[str, Callable[..., Any]] = field(default_factory=dict)

    def storage(self, value: int) -> int:
        return self.values[value].storage

    def state_shapes(self) -> dict[str, list[int]]:
        """The shape of each parameter and buffer, as the host has it."""
        shapes = {name: self.values[value].shape for name, value in self.state.items()}
        return {**shapes, **{name: [max(each) + 1, *shapes[name]] for name, each in self.groups.items()}}

    def written_storages(self) -> set[int]:
        return {self.storage(value) for node in walk(self.nodes) for value in node.writes}

    def describe(self) -> dict[str, Any]:
        """Everything but the host's functions and the content of the constants."""
        return {
            **{name: part for name, part in vars(self).items() if name != "host_functions"},
            "values": [vars(value) for value in self.values],
            "nodes": _describe_nodes(self.nodes),
            "constants": list(self.constants),
        }

    @classmethod
    def restore(cls, data: dict[str, Any], arrays: Iterator[bytes]) -> Graph:
        values = [Value(**value) for value in data["values"]]
        constants = {
            number: from_bytes(next(arrays), values[number].shape, host_dtype(values[number].dtype))
            for number in data["constants"]
        }
        return cls(
            **{**data, "values": values, "nodes": _restore_nodes(data["nodes"]), "constants": constants}
        )


def _describe_nodes(nodes: list[Node]) -> list[dict[str, Any]]:
    return [
        {
            **vars(node),
            "bodies": [{**vars(body), "nodes": _describe_nodes(body.nodes)} for body in node.bodies],
        }
        for node in nodes
    ]


def _restore_nodes(nodes: list[dict[str, Any]]) -> list[Node]:
    def body(data: dict[str, Any]) -> Body:
        return Body(data["inputs"], _restore_nodes(data["nodes"]), data["outputs"])

    return [Node(**{**node, "bodies": [body(data) for data in node["bodies"]]}) for node in nodes]


def walk(nodes: list[Node]) -> Iterator[Node]:
    """Every node, with those of a body before the node that owns it."""
    for node in nodes:
        for body in node.bodies:
            yield from walk(body.nodes)
        yield node


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def host_dtype(name: str) -> torch.dtype:
    dtype = getattr(torch, name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"{name} is not a data type")
    return dtype


def traced_dtype(dtype: torch.dtype) -> torch.dtype:
    """The type that a tensor has inside forward."""
    if dtype == torch.bfloat16 or dtype.is_complex:
        raise Error(f"The IPU has no {dtype}. Use torch.float16 or torch.float32.")
    return torch.float32 if dtype == torch.float64 else dtype


def check_dense(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided:
        raise Error(
            "The IPU has no sparse tensors. Call to_dense() on the host, or pass the indices and values "
            "apart, and use index_select and scatter_add."
        )


def to_bytes(tensor: torch.Tensor) -> bytes:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return ctypes.string_at(flat.data_ptr(), flat.numel() * flat.element_size())


def from_bytes(raw: bytes, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    if not raw:
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(bytearray(raw), dtype=dtype).reshape(shape)
