"""poptorch.DataLoader: batches of the size that one call of a wrapped model takes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils import data

from ipusim import pace
from poptorch._arguments.batching import Batching
from poptorch._data.accessor import through_buffers
from poptorch._data.rebatching import Rebatcher
from poptorch._data.shards import Shard, ShardSampler
from poptorch._errors import require
from poptorch._logging import advise
from poptorch.enums import DataLoaderMode
from poptorch.options import Options

ASYNC_OPTIONS = (
    "buffer_size",
    "early_preload",
    "load_indefinitely",
    "miss_sleep_time_in_ms",
    "sharing_strategy",
)
MOST_WORKERS = 4


class DataLoader(data.DataLoader):
    """`batch_size` is the micro-batch; a batch is that × accumulation × replicas × iterations."""

    _iterator: Any

    def __init__(
        self,
        options: Options,
        dataset: data.Dataset,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        num_workers: int = 0,
        drop_last: bool = True,
        persistent_workers: bool | None = None,
        auto_distributed_partitioning: bool = True,
        mode: DataLoaderMode = DataLoaderMode.Sync,
        async_options: dict[str, Any] | None = None,
        rebatched_worker_size: int | None = None,
        batch_sampler: Iterable[list[int]] | None = None,
        **kwargs: Any,
    ) -> None:
        require(
            isinstance(options, Options), "poptorch.DataLoader takes Options first, and then the data set."
        )
        for name in async_options or ():
            require(
                name in ASYNC_OPTIONS, f"Unknown async option {name!r}. Known: {', '.join(ASYNC_OPTIONS)}."
            )
        options._freeze()
        batching = Batching.of(options)
        iterable = isinstance(dataset, data.IterableDataset)
        self._options = options
        self._mode = DataLoaderMode(mode)
        self._buffer_count = (async_options or {}).get("buffer_size", 3)
        self._combined = None if batch_size is None or batch_sampler else batch_size * batching.pieces
        self._drop_short = drop_last
        self._rebatches = (
            iterable and self._mode == DataLoaderMode.AsyncRebatched and self._combined is not None
        )

        if auto_distributed_partitioning and options.Distributed.numProcesses > 1:
            dataset = Shard(dataset, options, drop_last)
            if shuffle and batch_sampler is None and kwargs.get("sampler") is None:
                kwargs["sampler"], shuffle = ShardSampler(dataset, options.random_seed), None
        if not iterable:
            # Tutorials ask for 40 workers, for a host with hundreds of cores. The batches are the same.
            num_workers = min(num_workers, MOST_WORKERS, os.cpu_count() or 1)
            if drop_last and self._combined and hasattr(dataset, "__len__") and len(dataset) < self._combined:
                advise(
                    f"The data set has {len(dataset)} samples, but a batch needs "
                    f"{batching.spell_out(batch_size or 1)}"
                    ", so this DataLoader is empty. Lower one of those, or use more data."
                )
        if self._mode != DataLoaderMode.Sync:
            num_workers = max(num_workers, 1)
        if batch_sampler is not None:
            require(batch_size == 1 and not shuffle, "batch_sampler excludes batch_size and shuffle.")
            kwargs["batch_sampler"] = _CombinedBatches(batch_sampler, batching.pieces, drop_last)
        else:
            dropped_here = drop_last and self._combined is not None and not self._rebatches
            kwargs.update(batch_size=self._combined, shuffle=shuffle, drop_last=dropped_here)
        self._rebatcher = None
        if self._rebatches and self._combined:
            collate = kwargs.get("collate_fn") or data.default_collate
            self._rebatcher = kwargs["collate_fn"] = Rebatcher(collate, self._combined, drop_last)
        persistent = num_workers > 0 and persistent_workers is not False
        super().__init__(dataset, num_workers=num_workers, persistent_workers=persistent, **kwargs)

    @property
    def combinedBatchSize(self) -> int | None:
        return self._combined

    _combined_batch_size = combinedBatchSize  # Graphcore's FastPitch reads it by this name

    @property
    def options(self) -> Options:
        return self._options

    def terminate(self) -> None:
        """Stop the worker processes. The next pass starts new ones."""
        if self._iterator is not None:
            self._iterator._shutdown_workers()
        self._iterator = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts workers of its own."""
        return {**vars(self), "_iterator": None}

    def __len__(self) -> int:
        if self._rebatches and self._drop_short and self._combined:
            return len(self.dataset) // self._combined
        return super().__len__()

    def __iter__(self) -> Iterator[Any]:
        batches = super().__iter__()
        if self._rebatcher:
            batches = self._rebatcher.batches(batches)
        elif self._mode == DataLoaderMode.Async:
            batches = through_buffers(batches, self._buffer_count)
        try:
            return _Pass(batches, len(self))
        except TypeError:  # a data set of unknown length
            return batches


class _Pass:
    """One pass over the data. Like PyTorch's own iterator, it has a length."""

    def __init__(self, batches: Iterator[Any], steps: int) -> None:
        self._batches = _paced(batches, steps)
        self._steps = steps

    def __iter__(self) -> _Pass:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return self._steps


def _paced(batches: Iterator[Any], steps: int) -> Iterator[Any]:
    epoch = pace.Epoch(steps)
    for batch in batches:
        yield batch
        if warning := epoch.step_done():
            advise(warning)


class _CombinedBatches:
    def __init__(self, micro_batches: Any, pieces: int, drop_last: bool) -> None:
        self._groups = data.BatchSampler(micro_batches, pieces, drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        return (list(itertools.chain.from_iterable(group)) for group in self._groups)

    def __len__(self) -> int:
        return len(self._groups)
