"""Operations that are traced as their steps. `record(op, *args, **kwargs)` traces one step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

aten = torch.ops.aten

# These take only a shape or a type from their tensor. None means that the value is an argument.
FILLS = {"zeros_like": 0, "ones_like": 1, "full_like": None, "new_zeros": 0, "new_ones": 1, "new_full": None}


def attention(
    record: Callable[..., Any],
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> torch.Tensor:
    """scaled_dot_product_attention, so that inference drops its dropout and its scores count as memory."""
    if attn_mask is not None and (is_causal or not (attn_mask.is_floating_point() or _is_bool(attn_mask))):
        raise RuntimeError(
            "scaled_dot_product_attention takes either is_causal=True, or an attn_mask of bools or floats."
        )
    query = record(aten.mul.Scalar, query, 1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    scores = record(aten.matmul.default, query, record(aten.transpose.int, key, -2, -1))
    if is_causal:
        everything = record(aten.ones.default, list(scores.shape[-2:]), dtype=torch.bool)
        attn_mask = record(aten.tril.default, everything)
    if attn_mask is not None:
        if _is_bool(attn_mask):  # added, not filled in, so that the backward pass needs no copy of the scores
            hidden = record(aten.full.default, list(attn_mask.shape), -math.inf, dtype=scores.dtype)
            attn_mask = record(aten.masked_fill.Scalar, hidden, attn_mask, 0.0)
        scores = record(aten.add.Tensor, scores, attn_mask)
    weights = record(aten.softmax.int, scores, -1)
    if dropout_p:
        weights = record(aten.dropout.default, weights, dropout_p, True)
    return record(aten.matmul.default, weights, value)


def _is_bool(mask: torch.Tensor) -> bool:
    return mask.dtype == torch.bool


def filled(record: Callable[..., Any], name: str, arguments: dict[str, Any]) -> torch.Tensor:
    """One of FILLS as a constant, so that triu(ones_like(x)) is the mask that triu(ones(x.shape)) is."""
    like = arguments["self"]
    shape, value = arguments.get("size", like.shape), arguments.get("fill_value", FILLS[name])
    return record(aten.full.default, list(shape), value, dtype=arguments["dtype"] or like.dtype)


def bincount(
    record: Callable[..., Any], values: torch.Tensor, weights: torch.Tensor | None, minlength: int
) -> torch.Tensor:
    """A count of fixed length: a value from `minlength` up is out of range."""
    if weights is None:
        weights = record(aten.ones.default, list(values.shape), dtype=torch.int64)
    totals = record(aten.zeros.default, [minlength], dtype=weights.dtype)
    return record(aten.scatter_add.default, totals, 0, values, weights)


def strided_group_norm(
    record: Callable[..., Any], record_whole: Callable[..., Any], x: torch.Tensor, groups: int, *rest: Any
) -> torch.Tensor:
    """PopART's faster group norm, in which channel c belongs to the group c % groups."""

    def transposed(tensor: torch.Tensor, dim: int, columns: int) -> torch.Tensor:
        shape = list(tensor.shape)
        table = record(aten.reshape.default, tensor, [*shape[:dim], -1, columns, *shape[dim + 1 :]])
        return record(aten.reshape.default, record(aten.transpose.int, table, dim, dim + 1), shape)

    rest = tuple(transposed(one, 0, groups) if isinstance(one, torch.Tensor) else one for one in rest)
    normal = record_whole(
        aten.group_norm.default, "group_norm", [transposed(x, 1, groups), groups, *rest], {}
    )
    return transposed(normal, 1, x.shape[1] // groups)
