"""The methods that a Keras model gains in an IPUStrategy's scope."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ipusim.text import column_widths
from ipusim_tensorflow.enums import PipelineSchedule
from ipusim_tensorflow.models import options, stages
from ipusim_tensorflow.refusals import refuse
from ipusim_tensorflow.serving import export, keras_models


def _changed(model: Any) -> options.ModelOptions:
    model.train_function = model.test_function = model.predict_function = None
    return options.by_model[model]


def set_gradient_accumulation_options(
    model: Any,
    gradient_accumulation_steps_per_replica: int | None = None,
    gradient_accumulation_reduction_method: Any = "sum",
    **others: Any,
) -> None:
    _changed(model).accumulation = options.accumulation(
        gradient_accumulation_steps_per_replica, gradient_accumulation_reduction_method, others
    )


def set_pipelining_options(
    model: Any,
    gradient_accumulation_steps_per_replica: int | None = None,
    device_mapping: list[int] | None = None,
    accumulate_outfeed: bool | None = None,
    gradient_accumulation_reduction_method: Any = "sum",
    pipeline_schedule: PipelineSchedule | None = None,
    **others: Any,
) -> None:
    if device_mapping is not None and not all(map(options.is_index, device_mapping)):
        raise ValueError(f"device_mapping must list an IPU number for each stage, not {device_mapping!r}.")
    _changed(model).pipelining = options.accumulation(
        gradient_accumulation_steps_per_replica,
        gradient_accumulation_reduction_method,
        others,
        schedule=PipelineSchedule(pipeline_schedule or PipelineSchedule.Grouped),
        device_mapping=tuple(device_mapping) if device_mapping else None,
    )


def get_pipeline_stage_assignment(model: Any) -> list[Any]:
    return stages.of(model)


def set_pipeline_stage_assignment(model: Any, pipeline_stage_assignment: list[Any]) -> None:
    _changed(model).assignments = stages.checked(model, pipeline_stage_assignment)


def reset_pipeline_stage_assignment(model: Any) -> None:
    _changed(model).assignments = None


def print_pipeline_stage_assignment_summary(
    model: Any, line_length: int | None = None, print_fn: Callable[[str], None] | None = None
) -> None:
    rows = [["Layer (type)", "Pipeline stage"]]
    for one in stages.leaves(stages.of(model)):
        rows.append([f"{one.layer.name} ({type(one.layer).__name__})", str(one.pipeline_stage)])
    width = column_widths(rows)[0]
    for line in [f'Model: "{model.name}"', *(f"{name.ljust(width)}  {stage}" for name, stage in rows)]:
        (print_fn or print)(line[:line_length])


def set_asynchronous_callbacks(model: Any, asynchronous: bool = False) -> None:
    options.by_model[model].asynchronous_callbacks = asynchronous


def set_infeed_queue_options(model: Any, *, prefetch_depth: int | None = None) -> None:
    """It changes only timing."""


def set_outfeed_queue_options(model: Any, *, buffer_depth: int | None = None) -> None:
    """It changes only timing."""


def set_replication_options(model: Any, replicated_metric_reduction_method: Any = "NONE") -> None:
    refuse("set_replication_options")


def export_for_ipu_serving(
    model: Any, export_dir: str, batch_size: int | None = None, *others: Any, **named: Any
) -> Callable[..., Any]:
    return keras_models.export_model(model, export_dir, batch_size, export.Options(*others, **named))


ALL: tuple[Callable[..., Any], ...] = (
    set_gradient_accumulation_options,
    set_pipelining_options,
    get_pipeline_stage_assignment,
    set_pipeline_stage_assignment,
    reset_pipeline_stage_assignment,
    print_pipeline_stage_assignment_summary,
    set_asynchronous_callbacks,
    set_infeed_queue_options,
    set_outfeed_queue_options,
    set_replication_options,
    export_for_ipu_serving,
)
