"""Exports a Keras model, with the pipeline stages that it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v2 as tf

from ipusim_tensorflow.models import layout, options, tracing
from ipusim_tensorflow.serving import export
from ipusim_tensorflow.serving.steps import Step


def export_model(
    model: Any, export_dir: Any, batch_size: int | None, chosen: export.Options
) -> Callable[..., Any]:
    if model not in options.by_model:
        raise ValueError(
            "Only a model that was made in an IPUStrategy's scope can be exported. Make it there."
        )
    # A model that was only built has no record of its inputs but their shape.
    spec, built_for = model._get_save_spec(dynamic_batch=False), model._build_input_shape
    if spec is None and built_for is not None and isinstance(built_for, (tuple, tf.TensorShape)):
        spec = tf.TensorSpec(built_for, model.compute_dtype)
    if spec is None:
        raise ValueError(
            "The model's inputs are not known yet. Call it, or its build(), before exporting it."
        )
    if batch_size is not None:
        spec = tf.nest.map_structure(
            lambda one: tf.TensorSpec([batch_size, *one.shape[1:]], one.dtype, one.name), spec
        )

    def predict(*inputs: tf.Tensor) -> Any:
        with tracing.marking_stages(model):
            return model(tf.nest.pack_sequence_as(spec, inputs), training=False)

    step, placed = Step(predict, tf.nest.flatten(spec)), layout.layout_of(model, spec)
    iterations = 1 if model._steps_per_execution is None else int(model._steps_per_execution.numpy())
    schedule = placed.accumulation.schedule.name.lower()
    program = export.Program(model.name, step, step.input_names(), iterations, placed.stage_ipus, schedule)
    return export.export(program, export_dir, chosen)
