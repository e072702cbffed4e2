"""Pads a list of graphs to a batch of a fixed size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch_geometric.data import Batch, Data

from poptorch._errors import refuse
from poptorch_geometric import _trimming
from poptorch_geometric.fixed_size_options import FixedSizeOptions

__all__ = ["FixedSizeCollater"]


class FixedSizeCollater:
    """The first graph of padding has all the spare nodes and edges, so no message reaches a real node."""

    def __init__(
        self,
        fixed_size_options: FixedSizeOptions,
        add_masks_to_batch: bool = False,
        *,
        trim_nodes: bool = False,
        trim_edges: bool = False,
        follow_batch: list[str] | None = None,
        exclude_keys: list[str] | None = None,
    ) -> None:
        self._size, self._masks = fixed_size_options, add_masks_to_batch
        self._trim_nodes, self._trim_edges = trim_nodes, trim_edges
        self._follow, self._exclude = follow_batch, exclude_keys

    def __call__(self, data_list: Sequence[Data]) -> Batch:
        if not isinstance(data_list[0], Data):
            refuse(
                f"Padding a {type(data_list[0]).__name__}", "only Data, with one type of node and edge, is."
            )
        size = self._size
        levels = {key: _level(key, data_list) for key, _ in data_list[0]}
        if self._trim_nodes:
            data_list = _trimming.with_fewer_nodes(data_list, levels, size.num_nodes - 1)
        if self._trim_edges:
            data_list = _trimming.with_fewer_edges(data_list, levels, (size.num_edges or 0) - 1)
        real = {
            "nodes": sum(one.num_nodes for one in data_list),
            "edges": sum(one.num_edges for one in data_list),
            "graphs": len(data_list),
        }
        room = {name: getattr(size, f"num_{name}") for name in real}
        for name in real:
            if real[name] >= room[name]:
                raise RuntimeError(
                    f"The batch has {real[name]} {name}, which leaves no padding in num_{name} "
                    f"({room[name]}). Raise it, lower batch_size, or use FixedSizeStrategy.StreamPack."
                )
        spare = {name: room[name] - real[name] for name in real}
        padding = [self._padding(data_list[0], levels, spare)]
        padding += [self._padding(data_list[0], levels, dict.fromkeys(spare, 0))] * (spare["graphs"] - 1)
        batch = Batch.from_data_list([*data_list, *padding], self._follow, self._exclude)
        if self._masks:
            for name in real:
                batch[f"{name}_mask"] = torch.arange(room[name]) < real[name]
        batch.num_nodes = size.num_nodes
        return batch

    def _padding(self, like: Data, levels: dict[str, str], counts: dict[str, int]) -> Data:
        size = self._size
        fills = {"nodes": size.node_pad_value, "edges": size.edge_pad_value, "graphs": size.graph_pad_value}
        values: dict[str, Any] = {}
        for key, value in like:
            if key == "num_nodes":
                values[key] = counts["nodes"]
            elif not isinstance(value, torch.Tensor):
                values[key] = size.pad_graph_defaults.get(key, value)
            else:
                shape = list(value.shape)
                if levels[key] != "graphs":
                    shape[like.__cat_dim__(key, value)] = counts[levels[key]]
                values[key] = value.new_full(shape, 0 if key == "edge_index" else fills[levels[key]])
        return type(like).from_dict(values)


def _level(key: str, graphs: Sequence[Data]) -> str:
    """Whether an attribute has a row for each node, for each edge, or for the graph as a whole."""
    value = graphs[0][key]
    if not isinstance(value, torch.Tensor) or not value.dim() or graphs[0].__cat_dim__(key, value) is None:
        return "graphs"
    rows = [one[key].shape[one.__cat_dim__(key, one[key])] for one in graphs]
    by_node, by_edge = (
        rows == [getattr(one, count) for one in graphs] for count in ("num_nodes", "num_edges")
    )
    if key == "y" and set(rows) == {1}:  # a label, though a graph may have only one node or edge
        return "graphs"
    if by_edge and ("edge" in key or not by_node):
        return "edges"
    return "nodes" if by_node else "graphs"
