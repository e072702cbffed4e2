"""The shapes and types of an operation's results, found without computing it."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

import torch

META = torch.device("meta")
CPU = torch.device("cpu")

# Layers that accept weights of the other floating-point type, and return the type of their input.
LAYERS = frozenset(
    {"linear", "convolution", "_convolution", "_convolution_mode"}
    | {f"conv{kind}{dims}d" for kind in ("", "_transpose") for dims in (1, 2, 3)}
    | {"group_norm", "layer_norm", "batch_norm", "instance_norm"}
)
# Operations whose tensors each keep their own type.
NO_PROMOTION = frozenset(
    {"broadcast_tensors", "meshgrid", "expand_as", "view_as", "reshape_as", "result_type"}
)
# Operations whose Python result, or whose result's shape, depends on the data.
NEED_DATA = frozenset(
    {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}
    | {"nonzero", "nonzero_numpy", "argwhere", "masked_select", "bincount", "_pack_padded_sequence"}
    | {"_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"}
)


# Arguments that PyTorch wants in 64 bits. The IPU has one type of index.
INDICES = frozenset({"index", "indices", "offsets", "repeats", "target", "targets"})


def map_arguments(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_arguments(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_arguments(item, change) for item in value]
    return change(value)


def flatten(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in flatten(item)]
    return [value]


def tensor_arguments(args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    return [leaf for leaf in flatten([args, list(kwargs.values())]) if isinstance(leaf, torch.Tensor)]


def named_arguments(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument of a call, by its name in the schema."""
    schema = op._schema.arguments
    defaults = {argument.name: argument.default_value for argument in schema}
    return {**defaults, **dict(zip(defaults, args)), **kwargs}


def storage_of(meta: torch.Tensor) -> int:
    return meta.untyped_storage()._cdata


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


def needs_data(op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    if name == "where":
        return len(args) == 1
    if name == "index":
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1])
    if name == "one_hot":
        return len(args) < 2 or args[1] < 0
    if name == "repeat_interleave":
        return op._overloadname != "self_int" and kwargs.get("output_size") is None
    return name in NEED_DATA


def infer(op: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Apply `op` to meta tensors, by the IPU's rules for types."""
    if not any(tensor.dtype == torch.int32 for tensor in tensor_arguments(args, kwargs)):
        return _infer(op, name, args, kwargs)

    def widened(leaf: Any) -> Any:
        return leaf.long() if isinstance(leaf, torch.Tensor) and leaf.dtype == torch.int32 else leaf

    def with_wide(names: Container[str]) -> Any:
        named = {**dict(zip(schema, args)), **kwargs}
        named = {key: map_arguments(one, widened) if key in names else one for key, one in named.items()}
        positional = [named.pop(key) for key in schema[: len(args)]]
        return _infer(op, name, positional, named)

    schema = [argument.name for argument in op._schema.arguments]
    try:
        return with_wide(INDICES)
    except RuntimeError:  # PyTorch wants int64, or one type for all, and on the IPU the two are one
        result = with_wide(schema)
        return kwargs.get("out", args[0]) if op._schema.is_mutable else result


def _infer(op: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Apply `op` by the rules for mixing half and float."""
    floats = [tensor for tensor in tensor_arguments(args, kwargs) if tensor.is_floating_point()]
    mixed = len({tensor.dtype for tensor in floats}) > 1
    if not mixed or op._schema.is_mutable or name in NO_PROMOTION:
        try:
            return op(*args, **kwargs)
        except Exception:  # no meta kernel, or a real mistake, which the CPU's kernel words better
            pass
    deciding = floats[:1] if name in LAYERS else [tensor for tensor in floats if tensor.dim()] or floats
    half = bool(deciding) and all(tensor.dtype == torch.float16 for tensor in deciding)
    try:
        result = _in_float32(op, args, kwargs, META)
    except Exception:
        result = None
    if result is None:
        result = _on_made_up_data(op, args, kwargs)
    if op._schema.is_mutable and isinstance(result, torch.Tensor):
        return kwargs.get("out", args[0])

    def as_meta(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        dtype = torch.float16 if half and leaf.is_floating_point() else leaf.dtype
        return torch.empty_like(leaf, dtype=dtype, device=META)

    changed = map_arguments(result, as_meta)
    return tuple(changed) if isinstance(result, tuple) else changed


def _on_made_up_data(op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Run the CPU's kernel. Zeros suit any index; lengths and probabilities need ones."""
    with torch.random.fork_rng(devices=[]):
        try:
            return _in_float32(op, args, kwargs, CPU)
        except RuntimeError:
            return _in_float32(op, args, kwargs, CPU, fill=1)


def _in_float32(op: Any, args: list[Any], kwargs: dict[str, Any], device: torch.device, fill: int = 0) -> Any:
    def stand_in(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            dtype = torch.float32 if leaf.is_floating_point() else leaf.dtype
            return torch.full(leaf.shape, fill, dtype=dtype, device=device)
        return device if isinstance(leaf, torch.device) else leaf

    return op(*map_arguments(args, stand_in), **map_arguments(kwargs, stand_in))
