"""Farthest point sampling, as poptorch.fps runs it."""

from __future__ import annotations

import math

import torch


def sample_counts(bounds: list[int], ratio: float) -> list[int]:
    """How many points each cloud gives. As in torch-cluster, the product is taken in float32."""
    sizes = torch.tensor([end - start for start, end in zip(bounds, bounds[1:])], dtype=torch.float32)
    return [math.ceil(count) for count in (sizes * ratio).tolist()]


def farthest_points(
    points: torch.Tensor, bounds: list[int], ratio: float, random_start: bool
) -> torch.Tensor:
    """The positions of points that are each the farthest, in its cloud, from those before it."""
    chosen = []
    for start, end, count in zip(bounds, bounds[1:], sample_counts(bounds, ratio)):
        cloud = points[start:end].detach().float()
        distances = torch.full((len(cloud),), math.inf)
        position = int(torch.randint(len(cloud), ())) if random_start and count else 0
        for _ in range(count):
            chosen.append(start + position)
            distances = torch.minimum(distances, (cloud - cloud[position]).square().sum(1))
            position = int(distances.argmax())
    return torch.tensor(chosen, dtype=torch.int64)
