"""The functions that are made of several reductions."""

from typing import Optional

import torch
from torch import Tensor

from ._reductions import broadcast, scatter_max, scatter_mean, scatter_sum

# torch-scatter adds this to the divisor of a variance.
COUNT_EPSILON = 1e-6


def scatter_log_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: Optional[int] = None) -> Tensor:
    index = broadcast(index, src, dim)
    shifted = src - scatter_max(src.detach(), index, dim, None, dim_size)[0].gather(dim, index)
    return shifted - scatter_sum(shifted.exp(), index, dim, None, dim_size).gather(dim, index).log()


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: Optional[int] = None) -> Tensor:
    return scatter_log_softmax(src, index, dim, dim_size).exp()


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    eps: float = 1e-12,
) -> Tensor:
    """The logarithm of each group's sum of exponentials. An empty group has -inf."""
    index, groups = broadcast(index, src, dim), dim_size if out is None else out.shape[dim]
    largest, position = scatter_max(src.detach(), index, dim, None, groups)
    empty = (position == src.shape[dim]) | (largest == -torch.inf)
    shift = largest.masked_fill(empty, 0)
    total = scatter_sum((src - shift.gather(dim, index)).exp(), index, dim, None, groups)
    result = ((total + eps).log() + shift).masked_fill(empty, -torch.inf)
    return result if out is None else out.copy_(torch.stack([out, result]).logsumexp(0))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    unbiased: bool = True,
) -> Tensor:
    """Each group's standard deviation. A group of fewer than two has 0."""
    index, groups = broadcast(index, src, dim), dim_size if out is None else out.shape[dim]
    deviations = src - scatter_mean(src, index, dim, None, groups).gather(dim, index)
    counts = scatter_sum(torch.ones_like(src), index, dim, None, groups)
    divisor = (counts - int(unbiased)).clamp(min=1) + COUNT_EPSILON
    return (scatter_sum(deviations.square(), index, dim, out, groups) / divisor).sqrt()
