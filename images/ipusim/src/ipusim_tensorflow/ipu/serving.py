"""Exports a model for TensorFlow Serving. Each function returns one that runs the export."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ipusim_tensorflow import pipelines
from ipusim_tensorflow.enums import PipelineSchedule
from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.serving import export, keras_models
from ipusim_tensorflow.serving.steps import Step, signature_of

__all__ = ["export_keras", "export_pipeline", "export_single_step"]
__getattr__ = other_names(__name__)


def _first_step(function: Any, signature: Any, dataset: Any, options: export.Options) -> Step:
    # With a step before it, the data set describes that one's inputs.
    own_dataset = dataset if options.preprocessing_step is None else None
    return Step(function, signature_of("predict_step", function, signature, own_dataset))


def export_single_step(
    predict_step: Callable[..., Any],
    export_dir: str,
    iterations: int,
    predict_step_signature: Any = None,
    input_dataset: Any = None,
    *others: Any,
    **named: Any,
) -> Callable[..., Any]:
    options = export.Options(*others, **named)
    step = _first_step(predict_step, predict_step_signature, input_dataset, options)
    program = export.Program(getattr(predict_step, "__name__", "model"), step, step.input_names(), iterations)
    return export.export(program, export_dir, options, input_dataset)


def export_pipeline(
    computational_stages: Sequence[Callable[..., Any]],
    export_dir: str,
    iterations: int,
    inputs: Sequence[Any] | None = None,
    device_mapping: Sequence[int] | None = None,
    pipeline_schedule: PipelineSchedule | None = None,
    poplar_options: Any = None,
    name: str | None = None,
    predict_step_signature: Any = None,
    input_dataset: Any = None,
    *others: Any,
    **named: Any,
) -> Callable[..., Any]:
    """`inputs` are constants, which the first stage gets before a request's tensors."""
    stage_ipus = pipelines.stage_ipus(computational_stages, device_mapping)
    options, constants = export.Options(*others, **named), pipelines.as_list(inputs)
    first = _first_step(computational_stages[0], predict_step_signature, input_dataset, options)
    own_signature = predict_step_signature is None and input_dataset is None
    first = Step(first.function, first.signature[len(constants) :]) if own_signature else first

    def predict(*tensors: Any) -> Any:
        return pipelines.through(computational_stages, [*constants, *tensors], {})

    schedule = PipelineSchedule(pipeline_schedule or PipelineSchedule.Grouped).name.lower()
    step, names = Step(predict, first.signature), first.input_names(len(constants))
    program = export.Program(name or "pipeline", step, names, iterations, stage_ipus, schedule)
    return export.export(program, export_dir, options, input_dataset)


def export_keras(
    model: Any, export_dir: str, batch_size: int | None = None, *others: Any, **named: Any
) -> Callable[..., Any]:
    return keras_models.export_model(model, export_dir, batch_size, export.Options(*others, **named))
