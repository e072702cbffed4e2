"""Exported executables: the graph, options, weights and optimizer state, and none of the model's code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ipusim import executables
from poptorch import optim
from poptorch._compiler.compilation import RUN_TIME_OPTIONS, compiled_options
from poptorch._compiler.executable import Executable
from poptorch._compiler.graph import dtype_name, from_bytes, host_dtype, to_bytes
from poptorch._compiler.tracing import named_state
from poptorch._errors import Error
from poptorch._logging import advise, listed
from poptorch._optimizers.config import OptimizerConfig
from poptorch._runtime import exported_modules
from poptorch._runtime.session import Session
from poptorch.enums import ConnectionType
from poptorch.options import Options


@dataclass
class Export:
    path: Path
    executable: Executable
    options: Options
    optimizer: OptimizerConfig | None
    rng_state: torch.Tensor | None
    weights: dict[str, torch.Tensor] | None
    # Whether those are the whole model's, and not only the ones that the executable reads.
    has_model: bool
    modules: list[dict[str, Any]] | None
    optimizer_state: dict[str, Any]

    def check_matches(self, options: Options, *, training: bool) -> None:
        if training != (self.optimizer is not None):
            wrapper = "trainingModel" if self.optimizer else "inferenceModel"
            raise Error(f"{self.path} was compiled by {wrapper}. Load it into a wrapper of the same kind.")
        if different := self._different(options):
            raise Error(f"{self.path} was compiled with other options: {', '.join(different)}. Use the same.")

    def _different(self, options: Options) -> list[str]:
        compiled, given = compiled_options(self.options), compiled_options(options)
        return [name for name in compiled if compiled[name] != given[name]]

    def model(self) -> nn.Module:
        if self.weights is None or not self.has_model:
            raise Error(
                f"{self.path} was saved with export_model=False, so it has no model. "
                "Wrap your model, and call loadExecutable() on the wrapper."
            )
        return exported_modules.restore(self.modules, self.weights)

    def options_to_run(self, edit: Callable[[Options], object] | None) -> Options:
        """The export's options, with those of the edits that are no part of an executable."""
        options = self.options.clone()
        if options.connection_type == ConnectionType.Never:
            options.connectionType(ConnectionType.Always)
        edited = options.clone()
        if edit:
            edit(edited)
        if ignored := self._different(edited):
            advise(f"{self.path} is already compiled, so these options stay as they were: {listed(ignored)}.")
        for name in RUN_TIME_OPTIONS:
            options._set(name, getattr(edited, name))
        return options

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
    # Without the model, a server still needs the weights of an inference executable.
    has_weights = model is not None or not session.optimizer
    weights = (
        named_state(model) if model is not None else session.weights.host_tensors(None if has_weights else ())
    )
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
        "weights": listing if has_weights else None,
        "has_model": model is not None,
        "modules": None if model is None else exported_modules.describe(model, weights),
        "optimizer_state": [[name, steps[name], list(slots)] for name, slots in state.items()],
    }
    archive.arrays += [to_bytes(tensor) for tensor in weights.values()]
    archive.arrays += [to_bytes(tensor) for slots in state.values() for tensor in slots.values()]
    try:
        executables.write(path, archive)
    except OSError as error:
        raise Error(f"Cannot write the executable {path}: {error.strerror}.") from None


def read(path: Path) -> Export:
    return restore(path, executables.read(path))


def restore(path: Path, archive: executables.Archive) -> Export:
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
        has_model=extras.get("has_model", listing is not None),
        modules=extras.get("modules"),
        optimizer_state={entry[0]: state_of(*entry) for entry in extras.get("optimizer_state", ())},
    )
