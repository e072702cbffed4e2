"""Prefix beam search over the outputs of a CTC model."""

from __future__ import annotations

import math
from collections import defaultdict

import torch

Prefix = tuple[int, ...]


def beam_search(
    log_probs: torch.Tensor, lengths: torch.Tensor, blank: int, beam_width: int, top_paths: int
) -> list[torch.Tensor]:
    """From [time, batch, classes]: each best path's log probability, length and zero-padded labels."""
    time, batch, _ = log_probs.shape
    scores = torch.full((batch, top_paths), -math.inf)
    sizes = torch.zeros(batch, top_paths, dtype=torch.int64)
    labels = torch.zeros(batch, top_paths, time, dtype=torch.int64)
    for sample in range(batch):
        frames = log_probs[: int(lengths[sample]), sample].tolist()
        for rank, (prefix, score) in enumerate(_search(frames, blank, beam_width)[:top_paths]):
            scores[sample, rank], sizes[sample, rank] = score, len(prefix)
            labels[sample, rank, : len(prefix)] = torch.tensor(prefix, dtype=torch.int64)
    return [scores, sizes, labels]


def _log_add(first: float, second: float) -> float:
    high, low = max(first, second), min(first, second)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


def _search(frames: list[list[float]], blank: int, width: int) -> list[tuple[Prefix, float]]:
    # For each prefix: the log probability of the paths that end in a blank, and of those that do not.
    beams: list[tuple[Prefix, list[float]]] = [((), [0.0, -math.inf])]
    for frame in frames:
        grown: dict[Prefix, list[float]] = defaultdict(lambda: [-math.inf, -math.inf])
        for prefix, (after_blank, after_label) in beams:
            either = _log_add(after_blank, after_label)
            for label, score in enumerate(frame):
                if label == blank:
                    ways = [(prefix, 0, either)]
                elif prefix[-1:] == (label,):
                    ways = [(prefix, 1, after_label), ((*prefix, label), 1, after_blank)]
                else:
                    ways = [((*prefix, label), 1, either)]
                for target, ending, before in ways:
                    grown[target][ending] = _log_add(grown[target][ending], before + score)
        beams = sorted(grown.items(), key=lambda beam: -_log_add(*beam[1]))[:width]
    return [(prefix, _log_add(*endings)) for prefix, endings in beams]
