"""Shards a data set among the processes of a distributed run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils import data

from poptorch._errors import refuse, require
from poptorch.options import Options


class GlobalIndex(NamedTuple):
    """A position in the whole data set, as opposed to one in a shard."""

    position: int


class Shard(data.Dataset):
    """One process's part. Without `drop_last`, the first processes take the samples that are left over."""

    def __init__(self, whole: data.Dataset, options: Options, drop_last: bool) -> None:
        if isinstance(whole, data.IterableDataset):
            remedy = "split it yourself, with auto_distributed_partitioning=False."
            refuse("Partitioning an IterableDataset", remedy)
        process = options.Distributed.processId
        each, left_over = divmod(len(whole), options.Distributed.numProcesses)
        extra = 0 if drop_last else left_over
        first = each * process + min(process, extra)
        self.dataset = whole
        self.positions = range(first, first + each + (process < extra))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: int | GlobalIndex) -> Any:
        return self.dataset[index.position if isinstance(index, GlobalIndex) else self.positions[index]]


class ShardSampler(data.Sampler):
    """Shuffles the whole data set each epoch, alike in every process, and gives this one's part.

    It is a sampler because persistent workers keep their first copy of the data set.
    """

    def __init__(self, shard: Shard, seed: int | None) -> None:
        require(seed is not None, "Processes that shuffle need the same randomSeed().")
        self._shard = shard
        self._seed = seed or 0
        self._epoch = 0

    def __len__(self) -> int:
        return len(self._shard)

    def __iter__(self) -> Iterator[GlobalIndex]:
        generator = torch.Generator().manual_seed((self._seed + self._epoch) % 2**64)
        self._epoch += 1
        order = torch.randperm(len(self._shard.dataset), generator=generator)
        positions = self._shard.positions
        yield from map(GlobalIndex, order[positions.start : positions.stop].tolist())
