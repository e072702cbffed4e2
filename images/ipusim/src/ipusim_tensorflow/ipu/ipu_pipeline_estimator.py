"""An estimator whose model is a pipeline."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.util.function_utils import fn_args
from tensorflow_estimator.python.estimator.mode_keys import ModeKeys
from tensorflow_estimator.python.estimator.model_fn import EstimatorSpec

from ipusim_tensorflow import pipelines, placement
from ipusim_tensorflow.refusals import other_names, refuse
from ipusim_tensorflow.sessions.stages import Stages

from .ipu_estimator import IPUEstimator

__all__ = ["IPUPipelineEstimator", "IPUPipelineEstimatorSpec"]
__getattr__ = other_names(__name__)


class IPUPipelineEstimatorSpec:
    def __init__(
        self,
        mode: str,
        computational_stages: Sequence[Callable[..., Any]],
        gradient_accumulation_count: int,
        *,
        eval_metrics_fn: Callable[..., dict[str, Any]] | None = None,
        optimizer_function: Callable[..., Any] | None = None,
        training_hooks: Any = None,
        evaluation_hooks: Any = None,
        prediction_hooks: Any = None,
        inputs: Any = None,
        **options: Any,
    ) -> None:
        if mode == ModeKeys.TRAIN and optimizer_function is None:
            raise ValueError("Training needs an optimizer_function.")
        if mode == ModeKeys.EVAL and eval_metrics_fn is None:
            raise ValueError("Evaluation needs an eval_metrics_fn.")
        self._mode, self._inputs, self._metrics = mode, pipelines.as_list(inputs), eval_metrics_fn
        self._hooks = {
            "training_hooks": training_hooks,
            "evaluation_hooks": evaluation_hooks,
            "prediction_hooks": prediction_hooks,
        }
        self._stages = Stages(
            computational_stages,
            gradient_accumulation_count,
            optimizer_function=optimizer_function if mode == ModeKeys.TRAIN else None,
            **options,
        )

    def _for_batch(self, features: Any, labels: Any) -> EstimatorSpec:
        if isinstance(features, dict) and labels is None:
            results, effects = self._stages.forward(self._inputs, features)
        else:
            batch = [features] if labels is None else [features, labels]
            results, effects = self._stages.forward([*self._inputs, *batch], {})
        if self._mode == ModeKeys.TRAIN:
            loss, update = self._stages.backward(results)
            return EstimatorSpec(self._mode, loss=loss, train_op=tf.group(update, effects), **self._hooks)
        with tf.control_dependencies(effects):
            results = tf.nest.map_structure(tf.identity, results)
        if self._mode == ModeKeys.PREDICT:
            if not isinstance(results, dict) and len(results) != 1:
                raise ValueError("To predict, the last stage must return one tensor or a dictionary.")
            return EstimatorSpec(
                self._mode, results if isinstance(results, dict) else results[0], **self._hooks
            )
        assert self._metrics
        with placement.in_stage(placement.OWN):  # the SDK runs it on the host
            metrics = dict(pipelines.call(self._metrics, results))
        if "loss" not in metrics:
            raise ValueError('eval_metrics_fn must return a dictionary that has "loss".')
        return EstimatorSpec(self._mode, loss=metrics.pop("loss"), eval_metric_ops=metrics, **self._hooks)


class IPUPipelineEstimator(IPUEstimator):
    """Its model_fn takes any of mode, params and config. The first stage gets the data."""

    def __init__(self, model_fn: Callable[..., IPUPipelineEstimatorSpec], *args: Any, **kwargs: Any) -> None:
        def for_batch(features: Any, labels: Any, mode: str, params: Any, config: Any) -> EstimatorSpec:
            known = {"mode": mode, "params": params, "config": config}
            spec = model_fn(**{name: known[name] for name in fn_args(model_fn) if name in known})
            if not isinstance(spec, IPUPipelineEstimatorSpec):
                raise TypeError(f"model_fn must return an IPUPipelineEstimatorSpec, not {spec!r}.")
            return spec._for_batch(features, labels)

        super().__init__(for_batch, *args, **kwargs)

    def export_saved_model(self, *args: Any, **kwargs: Any) -> None:
        refuse("IPUPipelineEstimator.export_saved_model")
