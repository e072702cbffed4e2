"""Nested inputs and outputs: tensors inside tuples, lists, dicts and registered custom types."""

from __future__ import annotations

import abc
import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from poptorch._arguments.fingerprint import fingerprint
from poptorch._errors import Error, require

# A structure as JSON data: its "type", and the "shape" and "dtype", "items" (with "keys"), "value",
# or "repr" with a fingerprint.
Layout = dict[str, Any]


class ICustomArgParser(abc.ABC):
    """Teaches PopTorch to find the tensors in an argument of your own type."""

    @abc.abstractmethod
    def yieldTensors(self, struct: Any) -> Iterable[torch.Tensor]: ...

    @abc.abstractmethod
    def reconstruct(self, structure: Any, tensor_iterator: Iterator[torch.Tensor]) -> Any: ...


_parsers: dict[type, ICustomArgParser] = {}
_seen_types: dict[str, type] = {"builtins:tuple": tuple, "builtins:list": list, "builtins:dict": dict}


def registerCustomArgParser(arg_data_type: type, arg_parser: ICustomArgParser) -> None:
    require(isinstance(arg_parser, ICustomArgParser), "The parser must be a poptorch.ICustomArgParser.")
    _parsers[arg_data_type] = arg_parser


def _children(value: Any) -> list[Any] | None:
    if type(value) in _parsers:
        return list(_parsers[type(value)].yieldTensors(value))
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, (tuple, list)) else None


def _container(kind: type, items: list[Any], keys: list[Any] | None) -> Any:
    if keys is None:
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    entries = dict(zip(keys, items))
    try:
        return kind(**entries) if dataclasses.is_dataclass(kind) else kind(entries)
    except TypeError:
        return entries


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    return [tensor for child in _children(value) or () for tensor in tensors_in(child)]


def leaves_in(value: Any) -> list[Any]:
    children = _children(value)
    return [value] if children is None else [leaf for child in children for leaf in leaves_in(child)]


def map_tensors(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    children = _children(value)
    if children is None:
        return value
    items = [map_tensors(child, change) for child in children]
    if type(value) in _parsers:
        return _parsers[type(value)].reconstruct(value, iter(items))
    return _container(type(value), items, list(value) if isinstance(value, Mapping) else None)


def with_tensors(batch: Any, tensors: Iterable[torch.Tensor]) -> Any:
    replacements = iter(tensors)
    return map_tensors(batch, lambda _: next(replacements))


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, (bool, int, float, str))


def layout_of(value: Any) -> Layout:
    if isinstance(value, torch.Tensor):
        return {"type": "torch:Tensor", "shape": list(value.shape), "dtype": str(value.dtype)}
    name = f"{type(value).__module__}:{type(value).__qualname__}"
    children = _children(value)
    if children is None:
        if _is_plain(value):
            return {"type": name, "value": value}
        return {"type": name, "repr": repr(value), **fingerprint(value)}
    _seen_types[name] = type(value)
    layout: Layout = {"type": name, "items": [layout_of(child) for child in children]}
    if type(value) in _parsers:
        layout["custom"] = True
    elif isinstance(value, Mapping):
        layout["keys"] = [key if _is_plain(key) else repr(key) for key in value]
    return layout


def check_returnable(layout: Layout) -> None:
    if "repr" in layout:
        raise Error(
            f"forward returned a {type_name(layout)}, which cannot leave the IPU. "
            "Return tensors, alone or in tuples, lists and dicts, or use registerCustomArgParser."
        )
    for item in layout.get("items", ()):
        check_returnable(item)


def has_custom_type(layout: Layout) -> bool:
    return "custom" in layout or any(map(has_custom_type, layout.get("items", ())))


def build(layout: Layout, tensors: Iterator[torch.Tensor]) -> Any:
    """Make a structure from its layout. A registered class, which needs an example, becomes a tuple."""
    if "shape" in layout:
        return next(tensors)
    if "items" not in layout:
        return layout["value"]
    return _container(
        _container_type(layout), [build(item, tensors) for item in layout["items"]], layout.get("keys")
    )


def _container_type(layout: Layout) -> type:
    if "custom" in layout:
        return tuple
    if layout["type"] in _seen_types:
        return _seen_types[layout["type"]]
    # The name comes from a file: import nothing, and accept only a container.
    module, _, name = layout["type"].partition(":")
    kind = getattr(sys.modules.get(module), name, None)
    plain = dict if "keys" in layout else tuple
    return kind if isinstance(kind, type) and issubclass(kind, plain) else plain


def type_name(layout: Layout) -> str:
    return layout["type"].rpartition(":")[2]
