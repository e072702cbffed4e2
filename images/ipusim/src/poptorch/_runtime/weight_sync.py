"""Decides when weights move between the host and the devices of the wrappers that share them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable

import torch
from torch import nn

from poptorch._logging import advise
from poptorch._runtime import lazy_refresh
from poptorch._runtime.weights import DeviceWeights

_of_inference_models: weakref.WeakSet[WeightSync] = weakref.WeakSet()


class WeightSync:
    """Which of one wrapper's two copies is behind the other."""

    def __init__(self, *, training: bool) -> None:
        self.host = lazy_refresh.LazyRefresh()
        self.device_is_stale = False
        # The ids of the host's tensors that were last sent.
        self._sent: set[int] = set()
        if not training:
            _of_inference_models.add(self)

    def to_device(self, weights: DeviceWeights) -> None:
        self.host.refresh()
        weights.copy_to_device()
        self._sent = set(map(id, weights.host_tensors().values()))
        self.device_is_stale = False

    def to_host(self, weights: DeviceWeights) -> None:
        with lazy_refresh.unnoticed():
            hosts = weights.host_tensors()
        self.host.cancel()
        weights.copy_to_host(hosts)

    def after_training(self, model: nn.Module, weights: DeviceWeights) -> None:
        """Have the host, and inference models that share the weights, fetch them before their next use."""
        if not self.host.is_due:
            hosts = weights.host_tensors(weights.changing)
            self.host.watch(model, functools.partial(weights.copy_to_host, hosts))
        _outdate(self._sent)

    def discard_unread_training(self) -> None:
        if self.host.is_due:
            self.host.cancel()
            _outdate(self._sent)
            advise(
                "copyWeightsToDevice() has undone the training since the model's weights were last read, as "
                "it does on the SDK. To keep it, call copyWeightsToHost() first."
            )


def outdate_inference_models(changed: Iterable[torch.Tensor]) -> None:
    """Have each inference model that uses one of these tensors send its weights before its next call."""
    _outdate(set(map(id, changed)))


def _outdate(changed_ids: set[int]) -> None:
    for sync in list(_of_inference_models):
        if not changed_ids.isdisjoint(sync._sent):
            sync.device_is_stale = True
