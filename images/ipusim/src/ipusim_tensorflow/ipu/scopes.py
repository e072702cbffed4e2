"""Where the operations of a session's graph run."""

from __future__ import annotations

from contextlib import AbstractContextManager

from ipusim_tensorflow import placement
from ipusim_tensorflow.models.options import is_index
from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.sessions.running import ipu_scope

__all__ = ["ipu_scope", "ipu_shard"]
__getattr__ = other_names(__name__)


def ipu_shard(index: int) -> AbstractContextManager[None]:
    if not is_index(index):
        raise ValueError(f"A shard is an IPU's number, counted from 0, not {index!r}.")
    return placement.in_stage(index)
