"""Builds an estimator's model into a loop on the IPUs, and describes that loop to the host's Estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow_estimator.python.estimator.mode_keys import ModeKeys
from tensorflow_estimator.python.estimator.model_fn import EstimatorSpec

from ipusim_tensorflow import graphs
from ipusim_tensorflow.sessions import compiler, dependencies, running, turns
from ipusim_tensorflow.sessions.outfeeds import Outfeed


class EstimatorLoop:
    def __init__(
        self, model: Callable[[Any, Any], EstimatorSpec], mode: str, infeed: Any, run_config: Any
    ) -> None:
        self._model, self._mode, self._run_config = model, mode, run_config
        self._run = compiler.compile(
            lambda: turns.repeat("An estimator", run_config.iterations_per_loop, self._step, None, infeed),
            [],
            mode,
        )
        if tf.get_collection(tf.GraphKeys.SUMMARIES):
            raise ValueError("A summary cannot be written from the IPU. Use an IPULoggingTensorHook.")
        if (replicas := running.replicas_of(self._computation)) != run_config.num_replicas:
            raise ValueError(
                f"The configured IPUs hold {replicas} replica(s) of this model, and num_replicas is "
                f"{run_config.num_replicas}. Select num_replicas × num_shards IPUs, where num_shards is the "
                "number that the model is spread over."
            )

    def _step(self, *args: Any, **kwargs: Any) -> list[tf.Operation]:
        if len(args) > 2:
            raise ValueError(f"The data set has {len(args)} parts. Give features, or features and labels.")
        turn = turns.current.get()
        assert turn
        self._computation = turn.computation
        self._spec = spec = self._model(kwargs or args[0], args[1] if len(args) == 2 else None)
        if self._mode == ModeKeys.PREDICT:
            self._outfeed = Outfeed(spec.predictions, only_last=False)
            return [self._outfeed.enqueue]
        self._outfeed = Outfeed(spec.loss, only_last=False)
        if self._mode == ModeKeys.TRAIN:
            self._check_training(turn, spec.train_op)
            return [self._outfeed.enqueue, tf.group(spec.train_op)]
        return [self._outfeed.enqueue, self._measure(turn, spec.eval_metric_ops)]

    def _check_training(self, turn: turns.Turn, train_op: Any) -> None:
        needed = dependencies.needed_by([tf.group(train_op)])
        if tf.train.get_global_step().handle.op in dependencies.variables_written(needed):
            raise ValueError("The estimator itself counts the global step. Do not pass it to minimize().")
        if self._run_config.num_replicas > 1 and turn.shared_operations.isdisjoint(needed):
            raise ValueError("The replicas would train apart. Wrap the optimizer in a CrossReplicaOptimizer.")

    def _measure(self, turn: turns.Turn, metrics: dict[str, tuple[Any, Any]]) -> tf.Operation:
        """Update each metric, and keep its value where the host can read it."""
        updates = tf.group([update for _, update in metrics.values()])
        before = set(dependencies.needed_by([updates]))
        counters = dependencies.variables_written(before)
        turn.pooled |= counters
        self._metrics = {}
        for name, (value, _) in metrics.items():
            # Nothing else makes a metric's value wait for its update.
            for operation in dependencies.needed_by([value], without=before):
                in_loop = operation._get_control_flow_context() is not None
                reads = in_loop and operation.type not in graphs.PLUMBING
                if reads and dependencies.variables_used([operation]) & counters:
                    operation._add_control_input(updates)
            self._metrics[name] = turns.scratch_variable(value.dtype)
            turn.pooled.add(self._metrics[name].handle.op)
        kept = [self._metrics[name].assign(value, read_value=False) for name, (value, _) in metrics.items()]
        return tf.group(updates, kept)

    def for_host(self) -> EstimatorSpec:
        """A step of this is a whole loop. Its predictions have a first dimension for the batches."""
        spec = self._spec
        if self._mode == ModeKeys.PREDICT:
            return EstimatorSpec(
                self._mode,
                predictions=self._outfeed.dequeue_rows(),
                scaffold=spec.scaffold,
                prediction_hooks=[_RunsFirst(self._run), *spec.prediction_hooks],
            )
        with tf.control_dependencies([self._run]):
            loss = tf.reduce_mean(tf.cast(self._outfeed.dequeue_rows(), tf.float32))
        if self._mode == ModeKeys.EVAL:
            return EstimatorSpec(
                self._mode,
                loss=loss,
                eval_metric_ops={name: (one.value(), self._run) for name, one in self._metrics.items()},
                scaffold=spec.scaffold,
                evaluation_hooks=spec.evaluation_hooks,
            )
        with tf.control_dependencies([self._run]):
            counted = tf.train.get_global_step().assign_add(self._run_config.iterations_per_loop)
        return EstimatorSpec(
            self._mode,
            loss=loss,
            train_op=tf.group(counted),
            scaffold=spec.scaffold,
            training_hooks=spec.training_hooks,
            training_chief_hooks=spec.training_chief_hooks,
        )


class _RunsFirst(tf.train.SessionRunHook):
    """Runs the loop by itself, so that data that ends part of the way through still gives its predictions."""

    def __init__(self, loop: tf.Operation) -> None:
        self._loop = loop

    def before_run(self, run_context: Any) -> None:
        try:
            run_context.session.run(self._loop)
        except tf.errors.OutOfRangeError:
            run_context.request_stop()
