"""Compiles an export's steps, and writes its SavedModel."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow.compat.v2 as tf

from ipusim import executables, hardware, schedules
from ipusim.profiles.counts import Profile
from ipusim_tensorflow import counting, graphs, placement, system
from ipusim_tensorflow.models.options import is_index
from ipusim_tensorflow.serving import executable, steps
from ipusim_tensorflow.serving.steps import Step

ASSET = "application.popef"


@dataclass(frozen=True)
class Options:
    """What all of ipu.serving's functions take, in the SDK's order."""

    output_names: str | Sequence[str] | None = None
    preprocessing_step: Any = None
    preprocessing_step_signature: Any = None
    postprocessing_step: Any = None
    postprocessing_step_signature: Any = None
    purge_export_dir: bool = False


@dataclass(frozen=True)
class Program:
    """The part of an export that runs on the IPU."""

    name: str
    step: Step
    input_names: list[str]
    iterations: int
    stage_ipus: Sequence[int] = (0,)
    schedule: str = schedules.GROUPED


def export(program: Program, export_dir: Any, options: Options, dataset: Any = None) -> Callable[..., Any]:
    """Write the SavedModel, and return a function that runs it. `dataset` describes the inputs."""
    folder = Path(export_dir)
    if not tf.executing_eagerly():
        raise NotImplementedError(
            "ipu.serving is not simulated in graph mode. Export with eager execution on."
        )
    if folder.exists() and not (folder.is_dir() and (options.purge_export_dir or not any(folder.iterdir()))):
        raise ValueError(f"{folder} is not an empty folder. Choose another, or pass purge_export_dir=True.")
    configured = system.current()
    on_ipu, profile = _compile(program, configured)
    parts, signature, input_names = [on_ipu], program.step.signature, program.input_names
    if (function := options.preprocessing_step) is not None:
        given = options.preprocessing_step_signature
        before = Step(function, steps.signature_of("preprocessing_step", function, given, dataset))
        parts.insert(0, steps.frozen(steps.traced(before)))
        steps.check_feeds("preprocessing_step", parts[0].outputs, "predict_step", signature)
        signature, input_names = before.signature, before.input_names()
    if (function := options.postprocessing_step) is not None:
        given = options.postprocessing_step_signature
        after = Step(function, steps.signature_of("postprocessing_step", function, given))
        steps.check_feeds("predict_step", on_ipu.outputs, "postprocessing_step", after.signature)
        parts.append(steps.frozen(steps.traced(after)))
    output_names = _output_names(options.output_names, len(parts[-1].outputs))

    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        for part in parts:
            tensors = part(*tensors)
        return dict(zip(output_names, tensors))

    named = [tf.TensorSpec(spec.shape, spec.dtype, name) for spec, name in zip(signature, input_names)]
    served = tf.function(serve, input_signature=named, autograph=False)
    anchors = output_names if parts[-1] is on_ipu else _output_names(None, len(on_ipu.outputs))
    _write(folder, served, executable.archive(on_ipu, profile, program.input_names, anchors))

    def runtime_func(*inputs: Any) -> list[tf.Tensor]:
        with configured.running(profile):
            results = served(*inputs)
        return [results[name] for name in output_names]

    return runtime_func


def _compile(program: Program, configured: system.System) -> tuple[Any, Profile]:
    stages, needed = len(program.stage_ipus), hardware.next_power_of_two(max(program.stage_ipus) + 1)
    least = 1 if program.schedule == schedules.SEQUENTIAL else stages
    if not is_index(program.iterations) or program.iterations < least:
        raise ValueError(
            f"iterations, or a Keras model's steps_per_execution, is {program.iterations!r}. "
            f"With {stages} pipeline stage(s) it must be a whole number from {least}."
        )
    if needed > configured.ipus:
        raise ValueError(
            f"The model needs {needed} IPUs, and {configured.ipus} are configured. Raise auto_select_ipus."
        )
    steps.check_fixed("input", program.step.signature)
    concrete = steps.traced(program.step)
    steps.check_fixed("output", concrete.outputs)
    counter = counting.Counter(list(placement.walk(concrete.graph.get_operations())), program.stage_ipus)
    schedule = schedules.Schedule(program.schedule, stages, program.iterations, training=False)
    profile = Profile(
        model=program.name,
        framework="TensorFlow",
        replicas=1,
        batching=f"one request × {program.iterations} iterations",
        memory=counter.estimate(schedule),
        stage_ipus=list(program.stage_ipus),
        schedule=schedule,
        operations=counter.operations(),
        transfers=[
            *graphs.transfers("input", list(program.step.signature), to_ipu=True, count=program.iterations),
            *graphs.transfers("output", concrete.outputs, to_ipu=False, count=program.iterations),
        ],
    )
    configured.compile("serving", profile)
    return steps.frozen(concrete), profile


def _output_names(given: str | Sequence[str] | None, count: int) -> list[str]:
    if given is None:
        return [f"output_{at}" for at in range(count)]
    names = [given] if isinstance(given, str) else list(given)
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"output_names is {names}. Give a different name to each of the {count} outputs.")
    return names


def _write(folder: Path, served: Any, archive: executables.Archive) -> None:
    """Write beside what the folder has, and remove that only when the new export is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = list(folder.iterdir())
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        module, asset, new = tf.Module(), Path(scratch, ASSET), Path(scratch, "new")
        executables.write(asset, archive)
        module.executable, module.serve = tf.saved_model.Asset(str(asset)), served
        tf.saved_model.save(module, str(new), signatures=served)
        purged = Path(tempfile.mkdtemp(dir=scratch))
        for path in earlier:
            shutil.move(path, purged)
        for path in new.iterdir():
            os.replace(path, folder / path.name)
