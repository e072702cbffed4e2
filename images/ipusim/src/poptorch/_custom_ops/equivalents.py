"""The custom operations that the simulator has equivalents for."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ipusim.custom_ops import Equivalent, Identifier
from poptorch._errors import Error

CTC_REDUCTIONS = {"Sum": "sum", "Mean": "mean", "NoReduction": "none"}


def _gather_last_dimension(data: Tensor, index: Tensor, axis: int = -1) -> Tensor:
    if axis not in (-1, data.dim() - 1):
        raise Error(f"FastGatherLastDim gathers along the last dimension, not {axis}. Use torch.gather.")
    return data.gather(-1, index)


def _ctc(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    reduction: str = "Mean",
    blank: int = 0,
    zeroInfinity: int = 0,
    **tuning: Any,
) -> list[Tensor]:
    """The loss, and its gradient, which PopART keeps as a second output for the backward pass."""

    def loss(scores: Tensor) -> Tensor:
        lengths = (input_lengths, target_lengths)
        return functional.ctc_loss(
            scores, targets, *lengths, blank, CTC_REDUCTIONS[reduction], bool(zeroInfinity)
        )

    with torch.enable_grad():
        apart = log_probs.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(loss(apart).sum(), apart)
    return [loss(log_probs), gradient]


def _copy(tensor: Tensor, **tile_mapping: Any) -> Tensor:
    """These only lay a tensor out differently on the tiles."""
    return tensor


def _leaky_relu(tensor: Tensor, alpha: float = 0.01) -> Tensor:
    return functional.leaky_relu(tensor, alpha)


BUILT_INTO_THE_SDK: dict[Identifier, Equivalent] = {
    Identifier("FastGatherLastDim", "poptorch.custom_ops", 1): _gather_last_dimension,
    Identifier("Ctc", "ai.graphcore", 1): _ctc,
}
FROM_GRAPHCORES_EXAMPLES: dict[Identifier, Equivalent] = {
    Identifier("RemapCE", "ai.graphcore", 1): _copy,
    Identifier("CopyTensor", "ai.graphcore", 1): _copy,
    Identifier("LeakyRelu", "custom.ops", 1): _leaky_relu,
}
