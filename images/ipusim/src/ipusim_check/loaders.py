"""Cuts short each pass over a DataLoader that feeds a model, so that epochs take no time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, dataloader

# Enough to show batches whose shapes vary. A loader's later passes give one.
BATCHES_IN_FIRST_PASS = 3


def shorten_passes(calls_so_far: Callable[[], int]) -> None:
    """End a pass early once a model has been called in it. Other passes prepare data, and stay whole."""
    real_iter, real_next = DataLoader.__iter__, dataloader._BaseDataLoaderIter.__next__

    def start_pass(loader: Any) -> Any:
        iterator = real_iter(loader)
        iterator._ipusim_loader, iterator._ipusim_calls_before = loader, calls_so_far()
        iterator._ipusim_rest = _short_last_batch(loader)
        iterator._ipusim_enough = 1 if getattr(loader, "_ipusim_was_cut", False) else BATCHES_IN_FIRST_PASS
        return iterator

    def next_batch(iterator: Any) -> Any:
        feeds_a_model = calls_so_far() > iterator._ipusim_calls_before
        if not feeds_a_model or iterator._num_yielded < iterator._ipusim_enough:
            return real_next(iterator)
        iterator._ipusim_loader._ipusim_was_cut = True
        return next(iterator._ipusim_rest)

    DataLoader.__iter__ = start_pass
    dataloader._BaseDataLoaderIter.__next__ = next_batch


def _short_last_batch(loader: DataLoader) -> Iterator[Any]:
    """A batch as short as the loader's last, if it keeps a short one. A compiled model refuses it."""
    if loader.drop_last or not loader.batch_size or isinstance(loader.dataset, IterableDataset):
        return
    if hasattr(loader.sampler, "__len__") and (size := len(loader.sampler) % loader.batch_size):
        yield loader.collate_fn([loader.dataset[index] for index in itertools.islice(loader.sampler, size)])
