"""Runs an exported executable for a server, one micro-batch at a time."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import torch

from ipusim import executables, hardware, serving
from ipusim.errors import ExecutableError
from poptorch._arguments import structures
from poptorch._arguments.batching import Batching
from poptorch._compiler import placement
from poptorch._runtime import exported_modules, exports
from poptorch._runtime.session import Session
from poptorch.enums import OutputMode

NARROWED = {"int64": "int32", "float64": "float32"}


def servable(path: Path, archive: executables.Archive) -> serving.Servable:
    export = exports.restore(path, archive)
    graph, replicas = export.executable.graph, export.options.replication_factor

    def tensors(stem: str, numbers: list[int]) -> list[serving.Tensor]:
        values = [graph.values[number] for number in numbers]
        return [
            serving.Tensor(
                f"{stem}/{at}" if at else stem, list(one.shape), NARROWED.get(one.dtype, one.dtype)
            )
            for at, one in enumerate(values)
        ]

    return serving.Servable(
        name=export.options.model_name or path.stem,
        inputs=tensors("input", graph.inputs),
        outputs=tensors("output", graph.outputs),
        ipus=hardware.next_power_of_two(placement.ipus_per_replica(export.executable.stages) * replicas),
        replicas=replicas,
        memory=export.executable.memory,
        load=functools.partial(_load, export),
    )


def _obstacle(export: exports.Export) -> str | None:
    """Why the export cannot answer one request after another, with the remedy."""
    options, graph, batching = export.options, export.executable.graph, Batching.of(export.options)
    if export.optimizer:
        return "was compiled by trainingModel. Export an inferenceModel."
    if export.weights is None and graph.state:
        return "has no weights, as an earlier simulator exported it with export_model=False. Export it again."
    if options.output_mode not in (OutputMode.Default, OutputMode.All) and batching.iterations > 1:
        return "does not return every micro-batch's results. Export it with OutputMode.All."
    if graph.groups or batching.pieces != batching.runs:
        return "has groups of replicas, which cannot be served. Export it without them."
    return None


def _load(export: exports.Export) -> serving.Run:
    if obstacle := _obstacle(export):
        raise ExecutableError(f"{export.path} {obstacle}")
    options = export.options.clone().deviceIterations(1).replicationFactor(1).outputMode(OutputMode.All)
    session = Session(exported_modules.restore(None, export.weights or {}), export.executable, options, None)
    session.weights.copy_to_device()

    def run(arrays: list[Any]) -> list[Any]:
        # Copies, because forward may change an input in place.
        results = session.run([torch.tensor(array) for array in arrays], lambda: None)
        return [tensor.numpy() for tensor in structures.tensors_in(results)]

    return run
