"""The device's own copy of a model's parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import nn

from poptorch._compiler.graph import Graph, host_dtype
from poptorch._errors import Error
from poptorch._runtime.program import held_dtype


class DeviceWeights:
    def __init__(self, model: nn.Module, graph: Graph, trained: list[str], replicas: int) -> None:
        self._model = model
        self._graph = graph
        self._trained = set(trained)
        written = graph.written_storages()
        self._per_replica = {name for name, value in graph.state.items() if value in written} - self._trained
        self.changing = [*trained, *self._per_replica]
        # Replicas share every tensor but those that forward itself updates.
        self.replicas: list[dict[str, torch.Tensor]] = [{} for _ in range(replicas)]
        self.trained: dict[str, torch.Tensor] = {}

    def host_tensor(self, name: str) -> torch.Tensor:
        """Found by name each time, because libraries replace a model's layers between calls."""
        *path, leaf = name.split(".")
        try:
            module = self._model
            for part in path:
                module = module._modules[part]
            tensor = module._parameters[leaf] if leaf in module._parameters else module._buffers[leaf]
        except (KeyError, AttributeError):
            tensor = None
        shape = self._graph.values[self._graph.state[name]].shape
        if tensor is None or list(tensor.shape) != shape:
            raise Error(
                f"The model no longer has the {name} of shape {shape} that it was compiled with. "
                "Make a new wrapper, or call destroy() on this one."
            )
        return tensor

    def copy_to_device(self, names: Iterable[str] | None = None) -> None:
        with torch.inference_mode(False):
            for name in self._graph.state if names is None else names:
                dtype = self._graph.values[self._graph.state[name]].dtype
                tensor = self.host_tensor(name).detach().to(host_dtype(dtype))
                tensor = tensor.to(held_dtype(dtype), memory_format=torch.contiguous_format, copy=True)
                if name in self._trained:
                    self.trained[name] = tensor.requires_grad_()
                for replica in self.replicas:
                    replica[name] = tensor.clone() if name in self._per_replica else tensor

    def copy_to_host(self, names: Iterable[str]) -> None:
        for name in names:
            self.host_tensor(name).data.copy_(self.replicas[0][name].data)

    def free(self) -> None:
        for tensors in (self.trained, *self.replicas):
            tensors.clear()
