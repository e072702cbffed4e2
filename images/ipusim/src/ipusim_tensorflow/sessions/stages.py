"""One batch's way through a pipeline. Weights change only between accumulations, so order does not matter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf

from ipusim import schedules
from ipusim_tensorflow import pipelines
from ipusim_tensorflow.enums import PipelineSchedule
from ipusim_tensorflow.models import options
from ipusim_tensorflow.refusals import refuse
from ipusim_tensorflow.sessions import computations, optimizers, totals

WITHOUT_EFFECT = (
    *options.WITHOUT_EFFECT,
    "name",
    "offload_activations",
    "offload_gradient_accumulation_buffers",
    "offload_weights",
    "replicated_weight_sharding",
)
# Options that change results, and the one value of each that is simulated.
ONLY = {"batch_serialization_iterations": 1, "continuous_weight_updates": False}


@dataclass
class OptimizerFunctionOutput:
    opt: Any
    loss: tf.Tensor
    compute_gradients_args: tuple[Any, ...] = ()
    compute_gradients_kwargs: dict[str, Any] = field(default_factory=dict)
    apply_gradients_args: tuple[Any, ...] = ()
    apply_gradients_kwargs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.opt, tf.train.Optimizer):
            raise TypeError(f"A pipeline takes one of tf.compat.v1.train's optimizers, not {self.opt!r}.")


class Stages:
    def __init__(
        self,
        computational_stages: Sequence[Callable[..., Any]],
        gradient_accumulation_count: int,
        *,
        optimizer_function: Callable[..., OptimizerFunctionOutput] | None = None,
        device_mapping: Sequence[int] | None = None,
        pipeline_schedule: PipelineSchedule | None = None,
        gradient_accumulation_dtype: Any = None,
        reduction_method: Any = "sum",
        offload_weight_update_variables: bool | None = None,
        **others: Any,
    ) -> None:
        for name, value in others.items():
            if name not in WITHOUT_EFFECT and (name not in ONLY or value != ONLY[name]):
                refuse(f"The pipeline's option {name}")
        self.count = options.positive("gradient_accumulation_count", gradient_accumulation_count)
        self._stages, self._optimizer_function = computational_stages, optimizer_function
        self._mean, self._dtype = options.is_mean(reduction_method), gradient_accumulation_dtype
        self._offload = offload_weight_update_variables is not False

        stage_ipus = pipelines.stage_ipus(computational_stages, device_mapping)
        kind = PipelineSchedule(pipeline_schedule or PipelineSchedule.Grouped).name.lower()
        schedule = schedules.Schedule(kind, len(stage_ipus), self.count, optimizer_function is not None)
        unit = pipelines.filling_count(kind, schedule.stages, training=schedule.training)
        if self.count % unit if schedule.training else self.count < unit:
            raise ValueError(
                f"gradient_accumulation_count is {self.count}, but the {kind} schedule of {schedule.stages} "
                f"pipeline stages needs {'a multiple of' if schedule.training else 'at least'} {unit}."
            )
        self._pipeline = computations.Pipeline(stage_ipus, schedule)

    def forward(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, list[tf.Operation]]:
        """The last stage's results, and the stages' effects, which run though no stage returns them."""
        computation = computations.current("A pipeline")
        if computation.pipeline:
            raise ValueError("A computation can have only one pipeline. Compile each by itself.")
        computation.pipeline, computation.offloads_state = self._pipeline, self._offload
        with computations.operations_made() as made:
            results = pipelines.through([_without_operations(one) for one in self._stages], args, kwargs)
        here = tf.get_default_graph()._get_control_flow_context()
        return results, [one for one in made if one._is_stateful and one._get_control_flow_context() is here]

    def backward(self, results: Any) -> tuple[tf.Tensor, tf.Operation]:
        """The loss, and the operation that accumulates its gradients and at last applies them."""
        assert self._optimizer_function
        chosen = pipelines.call(self._optimizer_function, results)
        if not isinstance(chosen, OptimizerFunctionOutput):
            raise TypeError(f"optimizer_function must return an OptimizerFunctionOutput, not {chosen!r}.")
        update = optimizers.apply_accumulated(
            totals.accumulating_turn("A pipeline", self.count),
            chosen.opt,
            chosen.opt.compute_gradients(
                chosen.loss, *chosen.compute_gradients_args, **chosen.compute_gradients_kwargs
            ),
            chosen.apply_gradients_args,
            chosen.apply_gradients_kwargs,
            self.count,
            self._mean,
            self._dtype,
        )
        return chosen.loss, update


def _without_operations(stage: Callable[..., Any]) -> Callable[..., Any]:
    def tensors_of(*args: Any, **kwargs: Any) -> Any:
        results = stage(*args, **kwargs)
        if isinstance(results, dict):
            return results
        return [one for one in pipelines.as_list(results) if not isinstance(one, tf.Operation)]

    return tensors_of
