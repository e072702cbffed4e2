"""Exported executables: the graph, options, weights and optimizer state, and none of the model's code."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ipusim import executables
from poptorch import optim
from poptorch._compiler.compilation import compiled_options
from poptorch._compiler.executable import Executable
from poptorch._compiler.graph import dtype_name, from_bytes, host_dtype, to_bytes
from poptorch._compiler.tracing import named_state
from poptorch._errors import Error
from poptorch._optimizers.config import OptimizerConfig
from poptorch._runtime.session import Session
from poptorch.options import Options


@dataclass
class Export:
    path: Path
    executable: Executable
    options: Options
    optimizer: OptimizerConfig | None
    rng_state: torch.Tensor | None
    weights: dict[str, torch.Tensor] | None
    optimizer_state: dict[str, Any]

    def check_matches(self, options: Options, *, training: bool) -> None:
        if training != (self.optimizer is not None):
            wrapper = "trainingModel" if self.optimizer else "inferenceModel"
            raise Error(f"{self.path} was compiled by {wrapper}. Load it into a wrapper of the same kind.")
        compiled, given = compiled_options(self.options), compiled_options(options)
        different = [name for name in compiled if compiled[name] != given[name]]
        if different:
            raise Error(f"{self.path} was compiled with other options: {', '.join(different)}. Use the same.")

    def bare_model(self) -> nn.Module:
        """Modules that hold the weights under their names, and have no forward."""
        if self.weights is None:
            raise Error(
                f"{self.path} was saved with export_model=False, so it has no weights. "
                "Wrap your model, and call loadExecutable() on the wrapper."
            )
        model = nn.Module()
        for name, tensor in self.weights.items():
            *path, leaf = name.split(".")
            module = model
            for part in path:
                if part not in module._modules:
                    module.add_module(part, nn.Module())
                module = module._modules[part]
            if isinstance(tensor, nn.Parameter):
                module.register_parameter(leaf, tensor)
            else:
                module.register_buffer(leaf, tensor)
        return model

    def optimizer_for(self, model: nn.Module) -> optim.Optimizer | None:
        config = self.optimizer
        if config is None:
            return None
        parameters = dict(model.named_parameters())
        groups = [
            {**settings, "params": [parameters[name] for name in names]}
            for settings, names in zip(config.groups, config.members)
        ]
        shared = {k: host_dtype(v) if k.endswith("accum_type") else v for k, v in config.shared.items()}
        optimizer = getattr(optim, config.kind)(groups, lr=config.groups[0]["lr"], **shared)
        optimizer._held_state = self.optimizer_state or None
        return optimizer


def write(
    path: Path, session: Session, options: Options, model: nn.Module | None, with_rng_state: bool
) -> None:
    archive = session.executable.archive()
    weights = named_state(model) if model is not None else {}
    listing = [
        [name, list(tensor.shape), dtype_name(tensor.dtype), isinstance(tensor, nn.Parameter)]
        for name, tensor in weights.items()
    ]
    state = session.optimizer.state() if session.optimizer and model is not None else {}
    steps = {name: slots.pop("step") for name, slots in state.items()}
    archive.document["export"] = {
        "options": options._describe(),
        "optimizer": session.optimizer and asdict(session.optimizer.config),
        "rng_state": session.rng_state.tolist() if with_rng_state else None,
        "weights": None if model is None else listing,
        "optimizer_state": [[name, steps[name], list(slots)] for name, slots in state.items()],
    }
    archive.arrays += [to_bytes(tensor) for tensor in weights.values()]
    archive.arrays += [to_bytes(tensor) for slots in state.values() for tensor in slots.values()]
    try:
        executables.write(path, archive)
    except OSError as error:
        raise Error(f"Cannot write the executable {path}: {error.strerror}.") from None


def read(path: Path) -> Export:
    archive = executables.read(path)
    if "export" not in archive.document:
        raise Error(
            f"{path} is an entry of the executable cache. Load a file made by compileAndExport or save."
        )
    arrays = iter(archive.arrays)
    executable = Executable.restore(archive.document, arrays)
    extras = archive.document["export"]
    shapes = executable.graph.state_shapes()
    options = Options()
    options._restore(extras["options"])

    def weight(shape: list[int], dtype: str, is_parameter: bool) -> Any:
        tensor = from_bytes(next(arrays), shape, host_dtype(dtype))
        return nn.Parameter(tensor, tensor.is_floating_point()) if is_parameter else tensor

    def state_of(name: str, step: int, slots: list[str]) -> dict[str, Any]:
        tensors = {slot: from_bytes(next(arrays), shapes[name], torch.float32) for slot in slots}
        return {"step": step, **tensors}

    listing = extras["weights"]
    return Export(
        path=path,
        executable=executable,
        options=options,
        optimizer=extras["optimizer"] and OptimizerConfig(**extras["optimizer"]),
        rng_state=extras["rng_state"] and torch.tensor(extras["rng_state"], dtype=torch.uint8),
        weights=None if listing is None else {name: weight(*rest) for name, *rest in listing},
        optimizer_state={entry[0]: state_of(*entry) for entry in extras.get("optimizer_state", ())},
    )
