"""DataLoaderMode.AsyncRebatched: joins the workers' short last batches, so that they are not lost."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from poptorch._arguments.structures import leaves_in, map_tensors, tensors_in, with_tensors


@dataclass
class Rebatcher:
    """Batches of tensors are joined and cut along dimension 0. Others are collated again from samples."""

    collate: Callable[[list[Any]], Any]
    size: int
    drop_last: bool

    def __call__(self, samples: list[Any]) -> dict[str, Any]:
        """The workers' collate_fn."""
        batch = self.collate(samples)
        if _can_be_cut(batch, len(samples)):
            return {"tensors": batch}
        if len(samples) == self.size:
            return {"whole": batch}
        # As bytes, or each tensor would take a file descriptor; cloned, or a view would bring its whole base.
        return {"samples": pickle.dumps(map_tensors(samples, torch.clone))}

    def batches(self, from_workers: Iterator[dict[str, Any]]) -> Iterator[Any]:
        rows: list[torch.Tensor] = []
        samples: list[Any] = []
        batch = None
        for parcel in from_workers:
            if "whole" in parcel:
                yield parcel["whole"]
            elif "samples" in parcel:
                samples += pickle.loads(parcel["samples"])
                if len(samples) >= self.size:
                    yield self.collate(samples[: self.size])
                    del samples[: self.size]
            else:
                batch = parcel["tensors"]
                tensors = tensors_in(batch)
                rows = [torch.cat(pair) for pair in zip(rows, tensors)] if rows else tensors
                while len(rows[0]) >= self.size:
                    yield with_tensors(batch, (tensor[: self.size] for tensor in rows))
                    rows = [tensor[self.size :] for tensor in rows]
        if rows and len(rows[0]) and not self.drop_last:
            yield with_tensors(batch, rows)
        if samples and not self.drop_last:
            yield self.collate(samples)


def _can_be_cut(batch: Any, samples: int) -> bool:
    leaves = [leaf for leaf in leaves_in(batch) if leaf is not None]
    if not all(isinstance(leaf, torch.Tensor) and leaf.dim() for leaf in leaves):
        return False
    lengths = {len(leaf) for leaf in leaves}
    # A collate_fn may drop or add rows; but a tensor for each sample is a list of samples, not of columns.
    return len(lengths) == 1 and (lengths == {samples} or len(leaves) != samples)
