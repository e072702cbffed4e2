"""Turns the data of fit, evaluate and predict into whole executions of fixed-size batches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v2 as tf
from keras.engine import data_adapter

from ipusim import pace
from ipusim.text import warn
from ipusim_tensorflow.models import options
from ipusim_tensorflow.models.layout import Layout, layout_of

FIXED = "An IPU program is compiled for one shape."


@dataclass(frozen=True)
class Feed:
    """What Keras hands to a model's train, test or predict function in place of an iterator."""

    iterator: Any
    spec: Any
    layout: Layout
    steps_per_execution: int
    # Fewer than an execution's, where callbacks are asynchronous.
    steps_per_call: int


class DataHandler(data_adapter.DataHandler):
    """A step here is one batch on every replica."""

    def __init__(self, *, x: Any, model: Any, steps_per_execution: Any, **others: Any) -> None:
        if model.run_eagerly:
            raise ValueError("An IPU runs only compiled graphs. Leave run_eagerly out, or debug on the CPU.")
        adapter = data_adapter.select_data_adapter(x, others.get("y"))
        if issubclass(adapter, (data_adapter.GeneratorDataAdapter, data_adapter.DatasetCreatorAdapter)):
            raise ValueError(
                f"A {type(x).__name__} cannot feed an IPU, as its shapes are not known. {FIXED} "
                "Pass arrays, or use tf.data.Dataset.from_generator with an output_signature."
            )
        self._asked = 1 if steps_per_execution is None else int(steps_per_execution.numpy())
        super().__init__(x=x, model=model, **others)

    def _configure_dataset_and_inferred_steps(
        self, strategy: Any, x: Any, steps: int | None, class_weight: Any, distribute: bool
    ) -> None:
        self._dataset = self._adapter.get_dataset()
        if class_weight:
            self._dataset = self._dataset.map(data_adapter._make_class_weight_map_fn(class_weight))
        self._spec = tf.nest.map_structure(self._fixed, self._dataset.element_spec)
        self._layout = layout_of(self._model, self._spec)
        self._left_over: int | None = None
        self._inferred_steps = self._steps_per_replica(steps)
        self._per_execution = self._execution_length(self._inferred_steps)
        per_call, per_update = self._per_execution, self._layout.accumulation_steps
        if options.by_model[self._model].asynchronous_callbacks:
            per_call = 1 if per_call % per_update else per_update
        self._steps_per_execution_value = per_call

    def _fixed(self, spec: Any) -> tf.TensorSpec:
        if not isinstance(spec, tf.TensorSpec):
            raise ValueError(f"The data has a {spec}, and an IPU takes only dense tensors. Pad it.")
        shape, batch_size = spec.shape, self._adapter.batch_size()
        if self._adapter.has_partial_batch():
            samples, rest = self._adapter.get_samples() or "its", self._adapter.partial_batch_size()
            raise ValueError(
                f"The data's {samples} samples end in a partial batch of {rest}. {FIXED} "
                f"Cut or pad the data to a multiple of the batch size, {batch_size}."
            )
        if batch_size:
            shape = tf.TensorShape([batch_size, *shape[1:]])
        if not shape.is_fully_defined():
            raise ValueError(
                f"The data set has the shape {shape}, which is not fully defined. {FIXED} "
                "Pass drop_remainder=True to batch(), and pad other dimensions."
            )
        return tf.TensorSpec(shape, tf.float32 if spec.dtype == tf.float64 else spec.dtype)

    def _steps_per_replica(self, asked: int | None) -> int:
        replicas = self._layout.replicas
        batches = self._adapter.get_size() or int(self._dataset.cardinality())
        if asked is not None and asked < 1:
            raise ValueError(f"The number of steps must be at least 1, not {asked}.")
        if asked and (batches < 0 or asked < batches // replicas):
            return asked
        if batches < 0:
            raise ValueError("The data set's length is infinite or unknown. Pass steps_per_epoch, or steps.")
        steps, self._left_over = divmod(batches, replicas)
        if not steps:
            raise ValueError(
                f"The data has {batches} batch(es), and each of {replicas} replica(s) needs one. "
                "Use more data, a smaller batch size, or fewer IPUs."
            )
        if self._left_over:
            warn(f"{replicas} replicas share {batches} batches: the last {self._left_over} will be dropped.")
        if asked and asked > steps:
            warn(f"Steps count for each replica, and the data has {steps} for each, not {asked}.")
        return steps

    def _execution_length(self, steps: int) -> int:
        if self._asked > steps:
            warn(f"steps_per_execution is cut from {self._asked} to the {steps} steps of each replica.")
            return steps
        if steps % self._asked:
            raise ValueError(
                f"steps_per_execution ({self._asked}) must divide the {steps} steps of each of "
                f"{self._layout.replicas} replica(s). Pass another to compile, or change the number of steps."
            )
        return self._asked

    def enumerate_epochs(self) -> Iterator[tuple[int, Feed]]:
        iterator = None
        for epoch in range(self._initial_epoch, self._epochs):
            if self._insufficient_data:
                return
            whole_pass = self._left_over is not None
            if iterator is None or (whole_pass and isinstance(self._adapter, data_adapter.DatasetAdapter)):
                iterator = iter(self._dataset)
            else:  # Keras runs arrays' epochs together in one data set
                for _ in range(self._left_over or 0):
                    next(iterator)
            per_call = self._steps_per_execution_value
            yield epoch, Feed(iterator, self._spec, self._layout, self._per_execution, per_call)

    def steps(self) -> Iterator[int]:
        epoch = pace.Epoch(self._inferred_steps // self._steps_per_execution_value)
        for step in super().steps():
            yield step
            if warning := epoch.step_done():
                warn(warning)
