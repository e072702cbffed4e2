"""AsynchronousDataAccessor, and the shared buffers in which asynchronous loading hands batches over."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import torch

from poptorch._arguments.structures import tensors_in, with_tensors
from poptorch._errors import require
from poptorch.enums import SharingStrategy


class AsynchronousDataAccessor:
    """Gives the items of any iterable through a ring of buffers. `rebatched_size` joins that many."""

    def __init__(
        self,
        dataset: Any,
        buffer_size: int = 3,
        miss_sleep_time_in_ms: float = 0.1,
        load_indefinitely: bool = True,
        early_preload: bool = True,
        sharing_strategy: SharingStrategy = SharingStrategy.ForkServer,
        rebatched_size: int | None = None,
    ) -> None:
        require(buffer_size >= 1, f"buffer_size must be at least 1, not {buffer_size}.")
        require(isinstance(sharing_strategy, SharingStrategy), "sharing_strategy must be a SharingStrategy.")
        require(rebatched_size is None or rebatched_size >= 1, "rebatched_size must be at least 1.")
        self._dataset = dataset
        self._buffer_count = buffer_size
        self._rebatched_size = rebatched_size
        self._drop_last = getattr(dataset, "drop_last", False)
        self._pass: Iterator[Any] | None = None

    def __len__(self) -> int:
        whole, left_over = divmod(len(self._dataset), self._rebatched_size or 1)
        return whole + (left_over > 0 and not self._drop_last)

    def __iter__(self) -> Iterator[Any]:
        items = iter(self._dataset)
        if self._rebatched_size:
            items = _joined(items, self._rebatched_size, self._drop_last)
        self._pass = through_buffers(items, self._buffer_count)
        return self._pass

    def __next__(self) -> Any:
        return next(self._pass or iter(self))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pass": None}

    def terminate(self) -> None:
        """End the current pass, and the workers of a poptorch.DataLoader."""
        self._pass = None
        if hasattr(self._dataset, "terminate"):
            self._dataset.terminate()


def _joined(batches: Iterator[Any], count: int, drop_last: bool) -> Iterator[Any]:
    while group := list(itertools.islice(batches, count)):
        if len(group) == count or not drop_last:
            yield with_tensors(group[0], map(torch.cat, zip(*map(tensors_in, group))))


def through_buffers(batches: Iterator[Any], count: int) -> Iterator[Any]:
    """Copy batches into a ring of buffers. As on the SDK, one that is kept must be cloned."""
    ring: dict[int, list[torch.Tensor]] = {}
    for index, batch in enumerate(batches):
        tensors, buffers = tensors_in(batch), ring.get(index % count, [])
        if [(one.shape, one.dtype) for one in buffers] == [(one.shape, one.dtype) for one in tensors]:
            tensors = [buffer.copy_(tensor) for buffer, tensor in zip(buffers, tensors)]
        else:
            tensors = ring[index % count] = [tensor.clone() for tensor in tensors]
        yield with_tensors(batch, tensors)
