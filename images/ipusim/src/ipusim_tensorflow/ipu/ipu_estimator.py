"""An Estimator whose model runs in a loop on the IPUs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow_estimator.python.estimator import estimator, util
from tensorflow_estimator.python.estimator.mode_keys import ModeKeys

from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.sessions.estimator_loops import EstimatorLoop

from .config import IPUConfig
from .ipu_infeed_queue import IPUInfeedQueue
from .ipu_run_config import RunConfig

__all__ = ["IPUEstimator"]
__getattr__ = other_names(__name__)


class IPUEstimator(estimator.Estimator):
    """A step is a batch on every replica. Steps come in multiples of iterations_per_loop."""

    def __init__(
        self,
        model_fn: Any,
        model_dir: str | None = None,
        config: RunConfig | None = None,
        params: dict[str, Any] | None = None,
        warm_start_from: Any = None,
    ) -> None:
        config = config or RunConfig()
        if not isinstance(config, RunConfig):
            raise TypeError(f"config must be an ipu.ipu_run_config.RunConfig, not {config!r}.")
        self._on_ipus = config.ipu_run_config
        super().__init__(model_fn, model_dir, config, params, warm_start_from)

    def predict(
        self,
        input_fn: Any,
        predict_keys: Any = None,
        hooks: Any = None,
        checkpoint_path: str | None = None,
        yield_single_examples: bool = True,
        num_predictions: int | None = None,
    ) -> Iterator[Any]:
        loops = super().predict(input_fn, predict_keys, hooks, checkpoint_path, yield_single_examples=False)
        results = itertools.chain.from_iterable(map(_rows, loops))
        if yield_single_examples:
            results = itertools.chain.from_iterable(map(_rows, results))
        try:
            yield from itertools.islice(results, num_predictions)
        finally:
            loops.close()

    def _assert_members_are_not_overridden(self) -> None:
        """Estimator forbids what follows, except to TensorFlow's own TPUEstimator."""

    def _create_global_step(self, graph: tf.Graph) -> Any:
        with tf.variable_scope("", use_resource=True):
            return super()._create_global_step(graph)

    def _loops(self, name: str, steps: int) -> int:
        loops, rest = divmod(steps, self._on_ipus.iterations_per_loop)
        if rest:
            raise ValueError(
                f"{name} is {steps}, but must be a multiple of iterations_per_loop "
                f"({self._on_ipus.iterations_per_loop}), since the IPUs run whole loops."
            )
        return loops

    def _convert_train_steps_to_hooks(self, steps: int | None, max_steps: int | None) -> Any:
        if steps is None and max_steps is None:
            return []
        self._loops("steps" if steps else "max_steps", steps or max_steps or 0)
        return [_StopAtStep(steps, max_steps)]

    def _convert_eval_steps_to_hooks(self, steps: int | None) -> Any:
        if steps is None:
            raise ValueError("The IPUs run whole loops, and would leave the data's end out. Pass steps.")
        return super()._convert_eval_steps_to_hooks(self._loops("steps", steps))

    def _get_features_from_input_fn(self, input_fn: Any, mode: str) -> tuple[IPUInfeedQueue, list[Any]]:
        dataset = self._call_input_fn(input_fn, mode)
        if not hasattr(dataset, "element_spec"):
            raise ValueError(f"input_fn must return a tf.data.Dataset, to feed the IPUs, not {dataset!r}.")
        infeed = IPUInfeedQueue(dataset)
        return infeed, [util._DatasetInitializerHook(infeed)]

    def _get_features_and_labels_from_input_fn(self, input_fn: Any, mode: str) -> tuple[Any, None, list[Any]]:
        infeed, hooks = self._get_features_from_input_fn(input_fn, mode)
        return infeed, None, hooks

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> Any:
        call = super()._call_model_fn

        def model(features: Any, labels: Any) -> Any:
            return call(features, None if mode == ModeKeys.PREDICT else labels, mode, config)

        if not isinstance(features, IPUInfeedQueue):  # an export, which is for the CPU
            return model(features, labels)
        options = self._on_ipus.ipu_options
        if options is None:
            options = IPUConfig()
            options.auto_select_ipus = self._on_ipus.num_replicas * self._on_ipus.num_shards
        options.configure_ipu_system()
        return EstimatorLoop(model, mode, features, self._on_ipus).for_host()


class _StopAtStep(tf.train.StopAtStepHook):
    """TensorFlow's own takes a run for one step, and so would run a loop too many."""

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if run_context.session.run(self._global_step_tensor) >= self._last_step:
            run_context.request_stop()


def _rows(arrays: Any) -> Iterator[Any]:
    return (tf.nest.pack_sequence_as(arrays, row) for row in zip(*tf.nest.flatten(arrays)))
