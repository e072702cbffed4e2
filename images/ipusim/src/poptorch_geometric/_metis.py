"""Lets PyG's ClusterData partition a graph. On the SDK it uses torch-sparse, which is not in the image."""

from __future__ import annotations

import torch
import torch_geometric.typing
from torch_geometric.loader import ClusterData
from torch_geometric.utils import remove_self_loops, to_undirected


def _partition(self: ClusterData, edge_index: torch.Tensor, num_nodes: int) -> torch.Tensor:
    """The number of each node's cluster."""
    import pymetis  # only clustering needs it

    # METIS may crash on a loop, or on an edge that has no reverse. to_undirected also sorts the edges.
    sources, targets = to_undirected(remove_self_loops(edge_index)[0], num_nodes=num_nodes)
    starts = torch.searchsorted(sources.contiguous(), torch.arange(num_nodes + 1))
    _, clusters = pymetis.part_graph(
        self.num_parts, xadj=starts.numpy(), adjncy=targets.numpy(), recursive=self.recursive
    )
    return torch.tensor(clusters)


def register() -> None:
    if not (torch_geometric.typing.WITH_TORCH_SPARSE or torch_geometric.typing.WITH_PYG_LIB):
        ClusterData._metis = _partition
