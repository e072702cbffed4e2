"""The two functions of torch-spline-conv that the SDK supports, in PyTorch's own operations.

They make the kernel of SplineCNN (Fey et al., 2018), which is PyTorch Geometric's SplineConv.
"""

from __future__ import annotations

import torch
from torch import Tensor

__all__ = ["spline_basis", "spline_weighting"]


def _b_splines(t: Tensor, degree: int) -> list[Tensor]:
    """The uniform B-splines that are not zero at the fraction `t` of an interval, from the left."""
    values = [torch.ones_like(t)]
    for order in range(1, degree + 1):
        padded = [0, *values, 0]
        values = [
            ((t + order - k) * padded[k] + (k + 1 - t) * padded[k + 1]) / order for k in range(order + 1)
        ]
    return values


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int
) -> tuple[Tensor, Tensor]:
    """For each row of coordinates from 0 to 1: the share of each control point near it, and their numbers."""
    scaled = pseudo * (kernel_size - degree * is_open_spline.long())
    interval = scaled.floor()
    shares = torch.stack(_b_splines(scaled - interval, degree), 2)
    points = (interval.long()[..., None] + torch.arange(degree + 1)) % kernel_size[:, None]
    basis, index, stride = shares[:, 0], points[:, 0], kernel_size[0]
    for dim in range(1, pseudo.shape[1]):  # the first dimension varies fastest
        basis = (shares[:, dim, :, None] * basis[:, None]).flatten(1)
        index = (points[:, dim, :, None] * stride + index[:, None]).flatten(1)
        stride = stride * kernel_size[dim]
    return basis, index


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """Multiply each row of `x` by its own blend of the control points' matrices."""
    shares = basis.new_zeros(len(x), len(weight)).scatter_add(1, weight_index, basis)
    return (shares[:, :, None] * x[:, None]).flatten(1) @ weight.flatten(0, 1)


def __getattr__(name: str) -> object:
    raise AttributeError(f"torch_spline_conv.{name} is not simulated. These are: {', '.join(__all__)}.")
