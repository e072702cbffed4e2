"""Lets a wrapped model take a whole Data or Batch as an argument."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch_geometric.data import Batch, Data

import poptorch


def tensor_keys(data: Data) -> list[str]:
    return sorted(key for key, value in data if isinstance(value, torch.Tensor))


class _Parser(poptorch.ICustomArgParser):
    def yieldTensors(self, struct: Any) -> Iterator[torch.Tensor]:
        return (struct[key] for key in tensor_keys(struct))

    def reconstruct(self, structure: Any, tensor_iterator: Iterator[torch.Tensor]) -> Any:
        rebuilt = copy.copy(structure)
        for key in tensor_keys(structure):
            rebuilt[key] = next(tensor_iterator)
        return rebuilt


def register() -> None:
    # Batch makes a class of its own for each kind of Data.
    for kind in (Data, type(Batch(_base_cls=Data))):
        poptorch.registerCustomArgParser(kind, _Parser())
