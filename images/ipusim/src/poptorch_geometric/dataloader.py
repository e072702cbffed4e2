"""Loaders whose batches a wrapped model can take."""

from __future__ import annotations

import copy
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils import data
from torch_geometric.data import Batch

import poptorch
from poptorch._errors import refuse
from poptorch_geometric._arguments import tensor_keys
from poptorch_geometric.collate import FixedSizeCollater
from poptorch_geometric.fixed_size_options import FixedSizeOptions

__all__ = ["DataLoader", "FixedSizeDataLoader", "FixedSizeStrategy", "OverSizeStrategy"]


class FixedSizeStrategy(enum.Enum):
    PadToMax = 0
    StreamPack = 1


class OverSizeStrategy(enum.Enum):
    Error = 0
    TrimNodes = 1
    TrimEdges = 2
    TrimNodesAndEdges = 3


class _MicroBatches(data.Dataset):
    """Its index is a list of graphs, so that PopTorch's loader keeps micro-batches apart."""

    def __init__(self, dataset: Any, collate: Callable[[list[Any]], Batch]) -> None:
        self._dataset, self._collate = dataset, collate

    def __getitem__(self, indices: Sequence[int]) -> Batch:
        return self._collate([self._dataset[index] for index in indices])


def _combined(micro_batches: list[Batch]) -> Batch:
    """Every tensor end to end along dimension 0, edge_index too, as that is where PopTorch cuts them."""
    combined = copy.copy(micro_batches[0])
    for key in tensor_keys(combined) if len(micro_batches) > 1 else ():
        if len({one[key].shape for one in micro_batches}) > 1:
            raise RuntimeError(
                f"The micro-batches of one call differ in {key}'s shape. Use FixedSizeDataLoader."
            )
        combined[key] = torch.cat([one[key] for one in micro_batches])
    return combined


class _Loader:
    def __init__(
        self, dataset: Any, groups: Any, collate: Any, options: poptorch.Options | None, **kwargs: Any
    ) -> None:
        self.dataset = dataset
        self.options = poptorch.Options() if options is None else options
        if self.options.Distributed.numProcesses > 1:
            refuse("Sharing graphs between instances", "give each its part, and the loader its own Options.")
        # A call's micro-batches must all be there, whatever drop_last says of the graphs in one.
        self._loader = poptorch.DataLoader(
            self.options,
            _MicroBatches(dataset, collate),
            batch_sampler=data.BatchSampler(groups, 1, drop_last=False),
            collate_fn=_combined,
            **kwargs,
        )

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._loader)

    def __len__(self) -> int:
        return len(self._loader)


def _order(dataset: Any, shuffle: bool) -> data.Sampler:
    return data.RandomSampler(dataset) if shuffle else data.SequentialSampler(dataset)


def _collater(
    size: FixedSizeOptions, masks: bool, over_size: OverSizeStrategy, **keys: Any
) -> FixedSizeCollater:
    trim_nodes = over_size in (OverSizeStrategy.TrimNodes, OverSizeStrategy.TrimNodesAndEdges)
    trim_edges = over_size in (OverSizeStrategy.TrimEdges, OverSizeStrategy.TrimNodesAndEdges)
    return FixedSizeCollater(size, masks, trim_nodes=trim_nodes, trim_edges=trim_edges, **keys)


class DataLoader(_Loader):
    """For graphs that have one size already."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        follow_batch: list[str] | None = None,
        exclude_keys: list[str] | None = None,
        options: poptorch.Options | None = None,
        drop_last: bool = True,
        **kwargs: Any,
    ) -> None:
        groups = data.BatchSampler(_order(dataset, shuffle), batch_size, drop_last)
        collate = functools.partial(
            Batch.from_data_list, follow_batch=follow_batch, exclude_keys=exclude_keys
        )
        super().__init__(dataset, groups, collate, options, **kwargs)


class FixedSizeDataLoader(_Loader):
    """`batch_size` counts the graphs of a micro-batch, of which at least one is padding."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 2,
        shuffle: bool = False,
        fixed_size_options: FixedSizeOptions | None = None,
        fixed_size_strategy: FixedSizeStrategy = FixedSizeStrategy.PadToMax,
        over_size_strategy: OverSizeStrategy = OverSizeStrategy.Error,
        add_pad_masks: bool = True,
        follow_batch: list[str] | None = None,
        exclude_keys: list[str] | None = None,
        options: poptorch.Options | None = None,
        drop_last: bool = False,
        **kwargs: Any,
    ) -> None:
        if batch_size < 2:
            raise ValueError(f"batch_size must be at least 2, as one graph is padding, not {batch_size}.")
        size = self.fixed_size_options = fixed_size_options or FixedSizeOptions.from_dataset(
            dataset, batch_size
        )
        if size.num_graphs < batch_size:
            raise ValueError(
                f"batch_size is {batch_size}, and num_graphs only {size.num_graphs}. Make them equal."
            )
        order = _order(dataset, shuffle)
        if FixedSizeStrategy(fixed_size_strategy) is FixedSizeStrategy.StreamPack:
            groups = _Packs(dataset, order, size, batch_size, over_size_strategy)
        else:
            groups = data.BatchSampler(order, batch_size - 1, drop_last)
        collate = _collater(
            size, add_pad_masks, over_size_strategy, follow_batch=follow_batch, exclude_keys=exclude_keys
        )
        super().__init__(dataset, groups, collate, options, **kwargs)


class _Packs:
    """Takes graphs in order until the next would leave no room for padding."""

    def __init__(
        self,
        dataset: Any,
        order: data.Sampler,
        size: FixedSizeOptions,
        batch_size: int,
        over_size: OverSizeStrategy,
    ) -> None:
        self._order = order
        self._room = (size.num_nodes, size.num_edges or 0, batch_size)
        self._sizes = [(graph.num_nodes, graph.num_edges, 1) for graph in dataset]
        for index, (nodes, edges, _) in enumerate(self._sizes):
            if over_size is OverSizeStrategy.Error and not self._fits((nodes, edges, 1)):
                raise ValueError(
                    f"Graph {index} has {nodes} nodes and {edges} edges, so it fits in no batch. "
                    "Make num_nodes and num_edges larger than those."
                )

    def _fits(self, counts: Sequence[int]) -> bool:
        return all(count < room for count, room in zip(counts, self._room))

    def __iter__(self) -> Iterator[list[int]]:
        pack: list[int] = []
        used: Sequence[int] = (0, 0, 0)
        for index in self._order:
            used = [so_far + more for so_far, more in zip(used, self._sizes[index])]
            if pack and not self._fits(used):
                yield pack
                pack, used = [], self._sizes[index]
            pack.append(index)
        if pack:
            yield pack

    def __len__(self) -> int:
        if isinstance(self._order, data.RandomSampler):
            raise TypeError("The number of packs depends on the shuffled order. Count them as you iterate.")
        return sum(1 for _ in self)
