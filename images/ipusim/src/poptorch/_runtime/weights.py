"""The device's own copy of a model's parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import nn

from poptorch._compiler.graph import Graph
from poptorch._errors import Error
from poptorch._runtime.page_file import paged_out
from poptorch._runtime.program import as_held


class DeviceWeights:
    def __init__(self, model: nn.Module, graph: Graph, trained: list[str], replicas: int) -> None:
        self._model = model
        self._graph = graph
        self._shapes = graph.state_shapes()
        self._trained = set(trained)
        written = graph.written_storages()
        self._per_replica = {name for name, value in graph.state.items() if value in written} - self._trained
        self.changing = [*trained, *self._per_replica]
        # Replicas share every tensor but those that forward itself updates.
        self.replicas: list[dict[str, torch.Tensor]] = [{} for _ in range(replicas)]
        self.trained: dict[str, torch.Tensor] = {}
        # The host's tensors that have come back into memory since they were paged out.
        self._resident: dict[str, torch.Tensor] = {}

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
        shape = self._shapes[name]
        if tensor is None or list(tensor.shape) != shape:
            raise Error(
                f"The model no longer has the {name} of shape {shape} that it was compiled with. "
                "Make a new wrapper, or call destroy() on this one."
            )
        return tensor

    def host_tensors(self, names: Iterable[str] | None = None) -> dict[str, torch.Tensor]:
        """Those of the names, or all that the graph uses."""
        return {name: self.host_tensor(name) for name in (self._graph.state if names is None else names)}

    def copy_to_device(self, names: Iterable[str] | None = None) -> None:
        hosts = self.host_tensors(names)
        with torch.inference_mode(False):
            # The tensors come first, so that the last one is paged out too.
            for host, name in zip(paged_out(hosts.values()) if self._trained else hosts.values(), hosts):
                dtype = self._graph.values[self._graph.state[name]].dtype
                tensor = as_held(host, dtype, copy=True)
                self._resident.pop(name, None)
                if name in self._trained:
                    self.trained[name] = tensor.requires_grad_()
                for replica in self.replicas:
                    replica[name] = tensor.clone() if name in self._per_replica else tensor

    def copy_to_host(self, hosts: dict[str, torch.Tensor]) -> None:
        for name, host in hosts.items():
            host.data.copy_(self.replicas[0][name].data)
        self._resident.update(hosts)

    def page_out_host_copy(self) -> None:
        """Make room for a training step."""
        if self._resident:
            with torch.inference_mode(False):
                list(paged_out(self._resident.values()))
            self._resident.clear()

    def free(self) -> None:
        for tensors in (self.trained, self._resident, *self.replicas):
            tensors.clear()
