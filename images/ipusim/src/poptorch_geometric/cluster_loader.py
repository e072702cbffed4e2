"""Batches of a large graph's clusters, all of one size."""

from __future__ import annotations

import functools
from typing import Any

from torch.utils import data
from torch_geometric.data import Batch
from torch_geometric.loader import ClusterData, ClusterLoader

import poptorch
from poptorch_geometric.collate import FixedSizeCollater
from poptorch_geometric.dataloader import OverSizeStrategy, _collater, _Loader, _order
from poptorch_geometric.fixed_size_options import FixedSizeOptions

__all__ = ["FixedSizeClusterLoader"]


class FixedSizeClusterLoader(_Loader):
    """Each micro-batch is one graph, of `batch_size` clusters and the edges between them, and its padding."""

    def __init__(
        self,
        cluster_data: ClusterData,
        fixed_size_options: FixedSizeOptions,
        batch_size: int = 1,
        over_size_strategy: OverSizeStrategy = OverSizeStrategy.Error,
        add_pad_masks: bool = True,
        options: poptorch.Options | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
        **kwargs: Any,
    ) -> None:
        self.cluster_data, self.fixed_size_options = cluster_data, fixed_size_options
        numbers = range(len(cluster_data))
        groups = data.BatchSampler(_order(numbers, shuffle), batch_size, drop_last)
        pad = _collater(fixed_size_options, add_pad_masks, over_size_strategy)
        collate = functools.partial(_joined_and_padded, ClusterLoader(cluster_data), pad)
        super().__init__(numbers, groups, collate, options, **kwargs)


def _joined_and_padded(clusters: ClusterLoader, pad: FixedSizeCollater, numbers: list[int]) -> Batch:
    return pad([clusters.collate_fn(numbers)])
