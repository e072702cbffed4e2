"""PopDistStrategy: Keras models that are made in its scope train as one over poprun's instances."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import popdist
from ipusim_tensorflow import scopes
from ipusim_tensorflow.refusals import other_names, refuse

from ..ipu_strategy import IPUStrategy

__all__ = ["PopDistStrategy"]
__getattr__ = other_names(__name__)


class PopDistStrategy(IPUStrategy):
    def __init__(self, add_ipu_cross_replica_reductions: bool = True) -> None:
        if not add_ipu_cross_replica_reductions:
            refuse("add_ipu_cross_replica_reductions=False")
        self.num_replicas_in_sync = popdist.getNumTotalReplicas()

    @contextlib.contextmanager
    def scope(self) -> Iterator[IPUStrategy]:
        with super().scope(), scopes.inside(scopes.in_popdist_strategy, True):
            yield self

    def run(self, fn: Any, args: Any = (), kwargs: dict[str, Any] | None = None) -> Any:
        refuse("PopDistStrategy.run")
