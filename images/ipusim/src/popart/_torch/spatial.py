"""ONNX's operators on images: convolutions, pooling and batch normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Sizes = Sequence[int]


def padded(x: Tensor, pads: Sizes, value: float = 0) -> Tensor:
    """Pad the last dimensions. ONNX lists all the starts, and then all the ends."""
    half = len(pads) // 2
    return functional.pad(
        x, [size for pair in reversed(list(zip(pads, pads[half:]))) for size in pair], value=value
    )


def _own_padding(x: Tensor, pads: Sizes, value: float, kernel: Sizes | None = None) -> tuple[Tensor, Any]:
    """The input, and what PyTorch can pad itself: both ends alike, and for a pool half its kernel."""
    starts, ends = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if starts == ends and all(pad <= size // 2 for pad, size in zip(starts, kernel or ())):
        return x, starts or 0
    return padded(x, pads, value), 0


def _of_rank(name: str, x: Tensor) -> Any:
    return getattr(functional, f"{name}{x.dim() - 2}d")


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    x, padding = _own_padding(x, pads, 0)
    return _of_rank("conv", x)(x, weight, bias, strides or 1, padding, dilations or 1, group)


def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    output_padding: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    whole = _of_rank("conv_transpose", x)(
        x, weight, bias, strides or 1, 0, output_padding or 0, group, dilations or 1
    )
    return padded(whole, [-size for size in pads])


def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    x, padding = _own_padding(x, pads, -math.inf, kernel_shape)
    return _of_rank("max_pool", x)(x, kernel_shape, strides or 1, padding, dilations or 1, bool(ceil_mode))


def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    def pool(values: Tensor) -> Tensor:
        values, padding = _own_padding(values, pads, 0, kernel_shape)
        return _of_rank("avg_pool", x)(values, kernel_shape, strides or 1, padding, bool(ceil_mode))

    return pool(x) if count_include_pad or not any(pads) else pool(x) / pool(torch.ones_like(x[:1, :1]))


def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    outputs: int,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    """With more than one output it uses the batch's statistics, and updates the running ones in place."""
    if outputs == 1 and not training_mode:
        return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
    batch_mean, unbiased = torch.zeros_like(mean), torch.zeros_like(variance)
    result = functional.batch_norm(x, batch_mean, unbiased, scale, bias, True, 1.0, epsilon)
    mean.lerp_(batch_mean, 1 - momentum)
    variance.lerp_(unbiased * (1 - x.shape[1] / x.numel()), 1 - momentum)
    return result
