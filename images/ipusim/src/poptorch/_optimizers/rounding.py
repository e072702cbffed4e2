"""Half precision. A half tensor is held as float32 whose values are all float16's."""

from __future__ import annotations

import torch

# Pieces of this many elements stay in the CPU's cache through the passes of a weight update.
CHUNK = 1 << 17
EXPONENT_BITS = 0x7F800000
SMALLEST_NORMAL_HALF = 2.0**-14
HALF_SPACING = 2.0**-10
DROPPED_BITS = 13


def rounded(tensor: torch.Tensor) -> torch.Tensor:
    """Round to half. Autograd then rounds the gradient on its way back, so it too can underflow."""
    return tensor.half().float()


def round_in_place(tensor: torch.Tensor) -> None:
    data = tensor.data
    for piece in chunks(data) if data.is_contiguous() else (data,):
        piece.copy_(piece.half())


def chunks(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return (tensor,) if tensor.numel() <= 2 * CHUNK else tensor.view(-1).split(CHUNK)


class StochasticRounder:
    """Rounds up or down to half at random, in proportion to nearness, so that tiny updates add up."""

    def __init__(self) -> None:
        # Fresh random numbers for every weight would cost more than the update, so each piece
        # takes a random window of one pool.
        generator = torch.Generator().manual_seed(0)
        self._pool = torch.randint(1 << DROPPED_BITS, (4 * CHUNK,), generator=generator) / (1 << DROPPED_BITS)

    def __call__(self, tensor: torch.Tensor) -> None:
        for piece in chunks(tensor.view(-1)):
            start = int(torch.randint(2 * CHUNK, ()))
            spacing = (piece.view(torch.int32) & EXPONENT_BITS).view(torch.float32)
            spacing.clamp_(SMALLEST_NORMAL_HALF, 2.0**16).mul_(HALF_SPACING)
            piece.div_(spacing).add_(self._pool[start : start + len(piece)]).floor_().mul_(spacing)
            piece.copy_(piece.half())  # overflow
