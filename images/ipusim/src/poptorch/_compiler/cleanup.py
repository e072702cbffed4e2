"""Takes the trace's tensors, which have no data, back off the user's model."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from poptorch._arguments.structures import map_tensors, tensors_in
from poptorch._compiler.traced import Traced, reassigned
from poptorch._compiler.tracer import CACHED, Tracer
from poptorch._refusals import findings

ABSENT = object()


@contextlib.contextmanager
def cleaned_up(model: nn.Module, tracer: Tracer) -> Iterator[None]:
    """Undo what forward stores on the model, and refuse if it replaced a parameter or a buffer."""
    registered = [
        (f"{prefix}.{name}".lstrip("."), table, name, tensor)
        for prefix, module in model.named_modules()
        for table in (module._parameters, module._buffers)
        for name, tensor in table.items()
        if tensor is not None
    ]
    containers = _containers(model)
    replaced = []
    try:
        yield
    finally:
        for path, table, name, tensor in registered:
            if table.get(name) is not tensor:
                table[name] = tensor
                replaced.append(path)
        for container, before in containers:
            (_clean_dict if isinstance(container, dict) else _clean_sequence)(container, before, tracer)
    if replaced:
        with findings.rejecting():
            raise reassigned(replaced[0])


def _containers(model: nn.Module) -> list[tuple[Any, Any]]:
    """Each module's attributes, and the lists and dicts among them, with a shallow copy of each."""
    found: dict[int, tuple[Any, Any]] = {}
    waiting: list[Any] = [vars(module) for module in model.modules()]
    while waiting:
        value = waiting.pop()
        if isinstance(value, tuple):
            waiting += value
        elif isinstance(value, (dict, list, deque)) and id(value) not in found:
            found[id(value)] = (value, dict(value) if isinstance(value, dict) else list(value))
            waiting += value.values() if isinstance(value, dict) else value
    return list(found.values())


def _clean_dict(entries: dict[Any, Any], before: dict[Any, Any], tracer: Tracer) -> None:
    for key, value in list(entries.items()):
        old = before.get(key, ABSENT)
        if value is old or not _traced_in(value):
            continue
        if all(map(tracer.is_constant, _traced_in(value))):
            entries[key] = _with_data(value, tracer)
        elif old is ABSENT:
            del entries[key]
        else:
            entries[key] = old


def _clean_sequence(items: list[Any] | deque[Any], before: list[Any], tracer: Tracer) -> None:
    known = set(map(id, before))
    traced = _traced_in([item for item in items if id(item) not in known])
    if not traced:
        return
    kept = before
    if all(map(tracer.is_constant, traced)):
        kept = [item if id(item) in known else _with_data(item, tracer) for item in items]
    items.clear()
    items.extend(kept)


def _traced_in(value: Any) -> list[Traced]:
    return [tensor for tensor in tensors_in(value) if isinstance(tensor, Traced)]


def _with_data(value: Any, tracer: Tracer) -> Any:
    """A cache of constants is kept, because forward may also have noted that it is filled."""

    def computed(tensor: torch.Tensor) -> torch.Tensor:
        if not isinstance(tensor, Traced):
            return tensor
        cached = tracer.constant_value(tensor, "a cache").clone()
        setattr(cached, CACHED, True)
        return cached

    return map_tensors(value, computed)
