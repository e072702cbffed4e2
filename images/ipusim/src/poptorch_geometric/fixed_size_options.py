"""The size to which every batch of graphs is padded."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from torch_geometric.data import Data

from poptorch._errors import refuse

__all__ = ["FixedSizeOptions"]


def _sizes(graphs: Iterable[Any], limit: int | None) -> tuple[list[int], list[int], list[int]]:
    found = []
    for one in itertools.islice(graphs, limit):
        if not isinstance(one, Data):
            refuse(f"Padding a {type(one).__name__}", "only Data, with one type of node and of edge, is.")
        found.append((one.num_nodes, one.num_edges, getattr(one, "num_graphs", 1)))
    if not found:
        raise ValueError("There are no graphs to measure. Pass a data set that is not empty.")
    nodes, edges, counts = map(list, zip(*found))
    return nodes, edges, counts


@dataclass
class FixedSizeOptions:
    """Each count includes at least one node, edge or graph of padding."""

    num_nodes: int
    num_edges: int | None = None
    num_graphs: int = 2
    node_pad_value: float = 0.0
    edge_pad_value: float = 0.0
    graph_pad_value: float = 0.0
    pad_graph_defaults: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.num_nodes, dict) or isinstance(self.num_edges, dict):
            refuse("Padding heterogeneous graphs", "give one number of nodes, and one of edges.")
        if self.num_edges is None:
            self.num_edges = self.num_nodes * (self.num_nodes - 1)
        for name, least in (("num_nodes", 2), ("num_edges", 1), ("num_graphs", 2)):
            value = getattr(self, name)
            if not isinstance(value, numbers.Integral) or int(value) < least:
                raise ValueError(
                    f"{name} must be a whole number from {least}, as one is padding, not {value!r}."
                )

    @classmethod
    def from_dataset(cls, dataset: Any, batch_size: int, sample_limit: int | None = None) -> FixedSizeOptions:
        """Room for a batch of the largest graphs."""
        nodes, edges, _ = _sizes(dataset, sample_limit)
        return cls(max(nodes) * (batch_size - 1) + 1, max(edges) * (batch_size - 1) + 1, batch_size)

    @classmethod
    def from_loader(cls, loader: Iterable[Any], sample_limit: int = 1000) -> FixedSizeOptions:
        """Room for the largest of the batches that a loader gives."""
        nodes, edges, graphs = _sizes(loader, sample_limit)
        return cls(max(nodes) + 1, max(edges) + 1, max(graphs) + 1)
