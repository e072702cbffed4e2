"""The other instances of a poprun run, with which a training model shares its gradients."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch import distributed

from ipusim import instances, messages
from poptorch._errors import BACK_END, Error, translated
from poptorch._logging import advise

# An instance may validate or save for long while the others wait. One that dies is noticed at once.
PATIENCE = datetime.timedelta(days=7)


class _Rendezvous(distributed.Store):
    """Where gloo's processes leave their addresses for each other. It needs no shared disk, and no port."""

    def set(self, key: str, value: Any) -> None:
        channel = messages.channel("gloo")
        for target in range(channel.count):
            channel.send(target, key, bytes(value))

    def get(self, key: str) -> bytes:
        return messages.channel("gloo").receive(tag=key).value()

    def wait(self, keys: list[str], timeout: object = None) -> None:
        """Return at once, as get() waits."""


# Gloo keeps only the C++ half of a store alive.
_RENDEZVOUS = _Rendezvous()


@functools.cache
def _group() -> Any:
    """A group of its own, which leaves torch.distributed's default one to the program."""
    instance = instances.current()
    assert instance
    with translated():
        messages.channel("gradients").all_gather("a training step")
    options = distributed.ProcessGroupGloo._Options()
    options._devices = [distributed.ProcessGroupGloo.create_device(hostname=instance.address)]
    options._timeout = PATIENCE
    return distributed.ProcessGroupGloo(_RENDEZVOUS, instance.index, instance.count, options)


def _summed(tensor: torch.Tensor) -> torch.Tensor:
    try:
        _group().allreduce([tensor]).wait()
    except RuntimeError:
        raise Error(
            "Another instance ended while this one waited for its gradients. "
            "Every instance must make the same number of training calls.",
            BACK_END,
        ) from None
    return tensor


def sum_in_place(gradients: list[torch.Tensor]) -> None:
    total = _summed(torch.cat([gradient.reshape(-1) for gradient in gradients]))
    for gradient, part in zip(gradients, total.split([gradient.numel() for gradient in gradients])):
        gradient.copy_(part.view_as(gradient))


def check_same_start(weights: Iterable[torch.Tensor], count: int) -> None:
    """As on the SDK, nothing copies the first instance's weights to the others."""
    own = sum(weight.detach().double().abs().sum() for weight in weights) * torch.ones(1, dtype=torch.float64)
    if not torch.allclose(_summed(own.clone()) / count, own, rtol=1e-9, equal_nan=True):
        advise(
            "The instances start from different weights, and will stay apart. "
            "Call randomSeed() with one seed in all of them before making the model."
        )
