"""Removes nodes or edges at random from graphs that are too large for a batch.

`levels` says of each attribute whether it has a row for each of the "nodes" or of the "edges".
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import torch
from torch_geometric.data import Data


def with_fewer_nodes(graphs: Sequence[Data], levels: dict[str, str], most: int) -> Sequence[Data]:
    """The graphs with `most` nodes in all, or fewer. A node's edges go with it, and each graph keeps one."""
    counts = [graph.num_nodes for graph in graphs]
    if sum(counts) <= most:
        return graphs
    trimmed = []
    for graph, kept in zip(graphs, _choose(counts, most, one_of_each=True)):
        smaller = _select(graph, levels, "nodes", kept)
        if graph.edge_index is not None:
            smaller = _select(smaller, levels, "edges", kept[graph.edge_index].all(dim=0))
            new_numbers = kept.cumsum(0) - 1
            smaller.edge_index = new_numbers[smaller.edge_index]
        if "num_nodes" in graph:
            smaller.num_nodes = int(kept.sum())
        trimmed.append(smaller)
    return trimmed


def with_fewer_edges(graphs: Sequence[Data], levels: dict[str, str], most: int) -> Sequence[Data]:
    """The graphs with `most` edges in all, or fewer."""
    counts = [graph.num_edges for graph in graphs]
    if sum(counts) <= most:
        return graphs
    masks = _choose(counts, most, one_of_each=False)
    return [_select(graph, levels, "edges", kept) for graph, kept in zip(graphs, masks)]


def _choose(counts: list[int], total: int, *, one_of_each: bool) -> Sequence[torch.Tensor]:
    """A mask for each count, with `total` places set in all."""
    lots = torch.rand(sum(counts))
    if one_of_each:
        for part in lots.split(counts):
            part[part.argsort()[:1]] = -1
        total = max(total, len(counts))
    kept = torch.zeros(len(lots), dtype=torch.bool)
    kept[lots.argsort()[:total]] = True
    return kept.split(counts)


def _select(graph: Data, levels: dict[str, str], level: str, kept: torch.Tensor) -> Data:
    smaller = copy.copy(graph)
    for key, value in graph:
        if levels[key] == level:
            smaller[key] = value.index_select(graph.__cat_dim__(key, value), kept.nonzero().flatten())
    return smaller
