"""An exported model as a server sees it, whichever framework made it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ipusim.memory import Estimate

# Takes one micro-batch as a NumPy array for each input, and returns one for each output.
Run = Callable[[list[Any]], list[Any]]


@dataclass(frozen=True)
class Tensor:
    """An input or an output of one micro-batch. `dtype` is NumPy's name."""

    name: str
    shape: list[int]
    dtype: str


@dataclass(frozen=True)
class Servable:
    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    # Those of all its replicas.
    ipus: int
    replicas: int
    memory: Estimate
    # Makes a copy of the model that is ready to run, or raises SimulatorError.
    load: Callable[[], Run]
