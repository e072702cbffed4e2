"""Moves the host's idle copy of large weights to a temporary file, so that training holds them once."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import torch
from torch.multiprocessing.reductions import StorageWeakRef

# Below these sizes, in bytes, the memory is not worth the time.
LEAST_IN_ALL = 16 << 20
LEAST_EACH = 64 << 10


def paged_out(tensors: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Yield each tensor, and move it to the file when the next is asked for.

    The mapping is private: a tensor keeps its values, can be changed, and comes back as it is touched.
    With no room on disk, it stays in memory.
    """
    tensors = list(tensors)
    total = sum(map(_room_for, tensors))
    with contextlib.ExitStack() as stack:
        mapping = None
        if total >= LEAST_IN_ALL:
            with contextlib.suppress(OSError):
                file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                file.truncate(total)
                mapping = mmap.mmap(file.fileno(), total, access=mmap.ACCESS_COPY)
        offset = 0
        for tensor in tensors:
            yield tensor
            room = _room_for(tensor)
            if mapping and room and _written(tensor, file, offset):
                moved = torch.frombuffer(mapping, dtype=tensor.dtype, count=tensor.numel(), offset=offset)
                _replace_unless_shared(tensor, moved)
            offset += room


def _size(tensor: torch.Tensor) -> int:
    return tensor.numel() * tensor.element_size()


def _room_for(tensor: torch.Tensor) -> int:
    """Whole pages, or none for a tensor that stays where it is."""
    whole = tensor.is_contiguous() and _size(tensor) == tensor.untyped_storage().nbytes()
    if not whole or _size(tensor) < LEAST_EACH or tensor.is_shared() or tensor.is_inference():
        return 0
    return -(-_size(tensor) // mmap.PAGESIZE) * mmap.PAGESIZE


def _written(tensor: torch.Tensor, file: BinaryIO, offset: int) -> bool:
    file.seek(offset)
    try:
        return file.write((ctypes.c_char * _size(tensor)).from_address(tensor.data_ptr())) == _size(tensor)
    except OSError:
        return False


def _replace_unless_shared(tensor: torch.Tensor, moved: torch.Tensor) -> None:
    """Another tensor on the same storage, such as an entry of a state_dict(), must stay tied to this one."""
    before = StorageWeakRef(tensor.untyped_storage())
    tensor.data = moved.view(tensor.shape)
    storage = torch.UntypedStorage._new_with_weak_ptr(before.cdata)
    if storage is not None:
        tensor.data = moved.new_empty(0).set_(storage, 0, tensor.shape)
