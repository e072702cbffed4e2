"""The reductions of groups and of segments.

PyTorch Geometric passes `scatter` to TorchScript, which is why the annotations here use Optional.
"""

from typing import Optional

import torch
from torch import Tensor


def broadcast(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """`index` in the shape of `src`. One of a single dimension lies along `dim`."""
    if index.dim() == 1:
        for _ in range(dim % src.dim()):
            index = index.unsqueeze(0)
    for _ in range(src.dim() - index.dim()):
        index = index.unsqueeze(-1)
    return index.expand(src.shape)


def _result_shape(
    src: Tensor, index: Tensor, dim: int, out: Optional[Tensor], dim_size: Optional[int]
) -> list[int]:
    shape = list(src.shape)
    if out is not None:
        shape[dim] = out.shape[dim]
    elif dim_size is not None:
        shape[dim] = dim_size
    else:
        shape[dim] = int(index.max()) + 1 if index.numel() > 0 else 0
    return shape


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    if out is not None:
        return out.scatter_add_(dim, broadcast(index, src, dim), src)
    zeros = src.new_zeros(_result_shape(src, index, dim, out, dim_size))
    return zeros.scatter_add(dim, broadcast(index, src, dim), src)


scatter_add = scatter_sum


def scatter_mean(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    total = scatter_sum(src, index, dim, out, dim_size)
    counts = scatter_sum(torch.ones_like(src), index, dim, None, total.shape[dim]).clamp(min=1)
    mean = total / counts if total.is_floating_point() else torch.floor_divide(total, counts)
    return mean if out is None else out.copy_(mean)


def scatter_mul(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    ones = src.new_ones(_result_shape(src, index, dim, out, dim_size))
    product = ones.scatter_reduce(dim, broadcast(index, src, dim), src, "prod")
    return product if out is None else out.mul_(product)


def _extreme(
    src: Tensor, index: Tensor, dim: int, out: Optional[Tensor], dim_size: Optional[int], reduce: str
) -> tuple[Tensor, Tensor]:
    """Each group's extreme value and its first position. An empty group has 0, at a place past the end."""
    shape, length = _result_shape(src, index, dim, out, dim_size), src.shape[dim]
    index, values = broadcast(index, src, dim), src.detach()
    start = values.new_zeros(shape) if out is None else out.detach()
    best = start.scatter_reduce(dim, index, values, reduce, include_self=out is not None)
    positions = broadcast(torch.arange(length, device=src.device), src, dim)
    candidates = positions.masked_fill(values != best.gather(dim, index), length)
    first = positions.new_full(shape, length).scatter_reduce(dim, index, candidates, "amin")
    if length == 0:
        return best if out is None else out, first
    # Gathering gives the whole gradient to one element, where scatter_reduce shares it between ties.
    result = torch.where(first < length, src.gather(dim, first.clamp(max=length - 1)), best)
    return result if out is None else out.copy_(result), first


def scatter_max(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    return _extreme(src, index, dim, out, dim_size, "amax")


def scatter_min(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    return _extreme(src, index, dim, out, dim_size, "amin")


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the elements of `src` that have the same `index` along `dim`."""
    if reduce in ["sum", "add"]:
        return scatter_sum(src, index, dim, out, dim_size)
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    if reduce == "max":
        return scatter_max(src, index, dim, out, dim_size)[0]
    if reduce == "min":
        return scatter_min(src, index, dim, out, dim_size)[0]
    raise ValueError(f"reduce must be sum, mean, mul, max or min, not {reduce}.")


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last dimension of a sorted `index`."""
    return scatter(src, index, index.dim() - 1, out, dim_size, reduce)


def segment_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None, reduce: str = "sum") -> Tensor:
    """Reduce each range of `src` between neighbours in the last dimension of `indptr`."""
    dim, groups = indptr.dim() - 1, indptr.shape[-1] - 1
    positions = torch.arange(src.shape[dim], device=src.device).expand(list(indptr.shape[:-1]) + [-1])  # noqa: RUF005
    # The first and last groups are for the elements before and after the ranges.
    index = torch.searchsorted(indptr.contiguous(), positions.contiguous(), right=True)
    result = scatter(src, index, dim, None, groups + 2, reduce).narrow(dim, 1, groups)
    return result if out is None else out.copy_(result)
