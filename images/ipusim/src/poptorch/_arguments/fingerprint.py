"""The content of an argument that is compiled in as a constant. Its repr may be cut short, or an address."""

from __future__ import annotations

import hashlib
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import ModuleType
from typing import Any

import torch

from poptorch._compiler.graph import to_bytes

PLAIN = (type(None), bool, int, float, str, bytes)


def fingerprint(value: Any) -> dict[str, str]:
    """Digests of the "arrays" inside `value`, if it has any, and of its other "fields"."""
    arrays, fields = hashlib.sha256(), hashlib.sha256()
    has_arrays = False
    for part in _parts(value):
        if isinstance(part, PLAIN):
            fields.update(ascii(part).encode() + b",")
        else:
            has_arrays = True
            arrays.update(f"{part.dtype}{tuple(part.shape)}".encode())
            arrays.update(to_bytes(part) if isinstance(part, torch.Tensor) else part.tobytes())
    return {"fields": fields.hexdigest(), **({"arrays": arrays.hexdigest()} if has_arrays else {})}


def _parts(value: Any) -> Iterator[Any]:
    """The plain values, dense tensors and NumPy arrays that `value` holds, at any depth."""
    numpy = sys.modules.get("numpy")
    visited: dict[int, Any] = {}  # held, so that no id is reused
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, PLAIN):
            yield item
        elif isinstance(item, torch.Tensor):
            # Not parameters, which training changes, nor tensors of a trace, which have no data.
            if type(item) is torch.Tensor and not item.is_meta:
                yield from _dense_parts(item)
        elif numpy and (hasattr(type(item), "__array__") or hasattr(type(item), "__array_interface__")):
            array = numpy.asarray(item)
            # The bytes of an array of objects are only their addresses.
            yield numpy.array(repr(array.tolist())) if array.dtype.hasobject else array
        elif id(item) not in visited:
            visited[id(item)] = item
            waiting += _members(item)


def _dense_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    if tensor.layout == torch.strided:
        return [tensor]
    sparse = tensor.to_sparse().coalesce()
    return [sparse.indices(), sparse.values()]


def _members(item: Any) -> list[Any]:
    if isinstance(item, Mapping):
        return [*item.keys(), *item.values()]
    if isinstance(item, (list, tuple, deque)):
        return list(item)
    if isinstance(item, (set, frozenset)):
        return sorted(item, key=repr)
    if isinstance(item, PurePath):  # its slots are caches, filled on use
        return [str(item)]
    if callable(item) or isinstance(item, ModuleType):  # code, layers and wrapped models are not data
        return []
    slots = [slot for kind in type(item).__mro__ for slot in vars(kind).get("__slots__", ())]
    return [*getattr(item, "__dict__", {}).values(), *(getattr(item, slot, None) for slot in slots)]
