"""A compiled model: its graph, and what the passes over the graph found."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch

from ipusim.executables import Archive
from ipusim.memory import Estimate, Usage
from poptorch._arguments import structures
from poptorch._arguments.signature import Signature
from poptorch._arguments.structures import Layout
from poptorch._compiler.graph import Graph, to_bytes
from poptorch._compiler.placement import PlacedStage

GRADIENT = "Gradient___"
UPDATED = "UpdatedVar___"


@dataclass
class Executable:
    graph: Graph
    signature: Signature
    output_layout: Layout
    # The weights that training updates, and the position of the loss among the nodes.
    trained: list[str]
    loss: int | None
    stages: list[PlacedStage]
    memory: Estimate
    # What forward returned, if a registered class is in it. It is never saved.
    output_example: Any = None

    @property
    def micro_batch(self) -> int:
        shapes = (self.graph.values[value].shape for value in self.graph.inputs)
        return next((shape[0] for shape in shapes if shape), 1)

    def outputs_from(self, tensors: Iterator[torch.Tensor]) -> Any:
        if self.output_example is None:
            return structures.build(self.output_layout, tensors)
        return structures.with_tensors(self.output_example, tensors)

    def activation_names(self) -> dict[str, int]:
        """Names such as "fc1/linear:0", where the number counts that operation's results in that module."""
        names = {}
        counts: Counter[str] = Counter()
        for node in self.graph.nodes:
            stem = f"{node.scope if node.prefix is None else node.prefix}/{node.name}".lstrip("/")
            for value in node.outputs:
                if value is not None:
                    names[f"{stem}:{counts[stem]}"] = value
                    counts[stem] += 1
        return names

    def tensor_names(self) -> list[str]:
        derived = [prefix + name for prefix in (GRADIENT, UPDATED) for name in self.trained]
        return [*self.graph.state, *derived, *self.activation_names()]

    def current_name(self, name: str) -> str:
        """SDK 2 put "model." before the name of every weight, and programs of that time still do."""
        known = self.tensor_names()
        shorter = re.sub(rf"^({GRADIENT}|{UPDATED}|)model\.", r"\1", name)
        return shorter if name not in known and shorter in known else name

    def value_of(self, name: str) -> int:
        """The value that a tensor's name means; for a gradient or an update, its weight."""
        plain = self.current_name(name).removeprefix(GRADIENT).removeprefix(UPDATED)
        return {**self.graph.state, **self.activation_names()}[plain]

    def archive(self) -> Archive:
        document = {
            "graph": self.graph.describe(),
            "parameters": self.signature.parameters,
            "arguments": self.signature.compiled,
            "output_layout": self.output_layout,
            "trained": self.trained,
            "loss": self.loss,
            "stages": [asdict(stage) for stage in self.stages],
            "memory": [asdict(usage) for usage in self.memory.ipus],
        }
        return Archive(document, [to_bytes(tensor) for tensor in self.graph.constants.values()])

    @classmethod
    def restore(cls, document: dict[str, Any], arrays: Iterator[bytes]) -> Executable:
        return cls(
            graph=Graph.restore(document["graph"], arrays),
            signature=Signature(document["parameters"], document["arguments"]),
            output_layout=document["output_layout"],
            trained=document["trained"],
            loss=document["loss"],
            stages=[PlacedStage(**stage) for stage in document["stages"]],
            memory=Estimate([Usage(**usage) for usage in document["memory"]]),
        )
