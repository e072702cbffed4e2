"""Brings the host's weights up to date when they are next touched, as the SDK does after training.

Until then a model's tables of parameters and buffers, and the tensors in them, report any use.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

import torch
from torch import nn

from poptorch._compiler.shapes import flatten
from poptorch._compiler.traced import untraced

# By the id of each watched tensor.
_watchers: dict[int, LazyRefresh] = {}
_thread = threading.local()


class LazyRefresh:
    def __init__(self) -> None:
        self._copy: Callable[[], None] | None = None
        self._tables: list[tuple[nn.Module, str, _WatchedTable]] = []
        self._tensors: list[tuple[torch.Tensor, type]] = []

    @property
    def is_due(self) -> bool:
        return self._copy is not None

    def watch(self, model: nn.Module, copy: Callable[[], None]) -> None:
        """Call `copy` before the next use of any of the model's parameters and buffers."""
        tensors = {id(one): one for one in (*model.parameters(), *model.buffers())}
        for key in tensors:  # another training model may share some
            _touched(_watchers.get(key))
        self._copy = copy
        for key, tensor in tensors.items():
            self._tensors.append((tensor, type(tensor)))
            _watchers[key] = self
            tensor.__class__ = _watched(tensor.__class__)
        for module in model.modules():
            for name in ("_parameters", "_buffers"):
                if vars(module)[name]:
                    vars(module)[name] = table = _WatchedTable(vars(module)[name], self)
                    self._tables.append((module, name, table))

    def refresh(self) -> None:
        """Copy now, if a copy is due."""
        if copy := self._copy:
            self.cancel()
            with untraced():
                copy()

    def cancel(self) -> None:
        """Stop watching, and leave the host's weights as they are."""
        for tensor, kind in self._tensors:
            tensor.__class__ = kind
            del _watchers[id(tensor)]
        for module, name, table in self._tables:
            vars(module)[name] = table.entries
        self._copy, self._tensors, self._tables = None, [], []


def refresh_all() -> None:
    for watcher in set(_watchers.values()):
        watcher.refresh()


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    """Look at names and shapes without a refresh, whose cost a call of each step must not add."""
    _thread.unnoticed = True
    try:
        yield
    finally:
        _thread.unnoticed = False


def _touched(watcher: LazyRefresh | None) -> None:
    if watcher and not getattr(_thread, "unnoticed", False):
        watcher.refresh()


class _WatchedTable(MutableMapping[str, Any]):
    """Stands in for a module's _parameters or _buffers."""

    def __init__(self, entries: dict[str, Any], watcher: LazyRefresh) -> None:
        self.entries = entries
        self._watcher = watcher

    def _used(self) -> dict[str, Any]:
        _touched(self._watcher)
        return self.entries

    def __getitem__(self, name: str) -> Any:
        return self._used()[name]

    def __setitem__(self, name: str, tensor: Any) -> None:
        self._used()[name] = tensor

    def __delitem__(self, name: str) -> None:
        del self._used()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._used())

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._used().__reduce_ex__(protocol)

    def copy(self) -> dict[str, Any]:
        return self._used().copy()


@functools.cache
def _watched(kind: Any) -> type:
    """The class that a tensor has while it is watched. It serves references that were taken earlier."""

    class Watched(kind):
        @classmethod
        def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            for leaf in flatten([args, list((kwargs or {}).values())]):
                _touched(_watchers.get(id(leaf)))
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))

        def __reduce_ex__(self, protocol: Any) -> Any:
            _watchers[id(self)].refresh()
            return self.__reduce_ex__(protocol)

        def __deepcopy__(self, memo: dict[int, Any]) -> Any:
            _watchers[id(self)].refresh()
            return self.__deepcopy__(memo)

    Watched.__name__ = Watched.__qualname__ = kind.__name__
    return Watched
