"""Compiles a model's step into the loop of one execution."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v2 as tf
from keras.engine import training
from keras.layers.normalization.batch_normalization import BatchNormalizationBase
from keras.optimizer_v1 import TFOptimizer

from ipusim.profiles.counts import Profile
from ipusim_tensorflow import graphs, scopes
from ipusim_tensorflow.models import options, peers, tracing
from ipusim_tensorflow.models.accumulation import Accumulator
from ipusim_tensorflow.models.estimates import Estimator
from ipusim_tensorflow.models.feeding import Feed
from ipusim_tensorflow.patching import wrapped

# Keras's word for each mode, and the folder of its profile.
MODES = {"train": "training", "test": "evaluation", "predict": "inference"}


class Runner:
    """Stands in for a model's train, test or predict function. It compiles once for each kind of feed."""

    def __init__(self, model: Any, mode: str) -> None:
        self._model, self._mode = model, mode
        self._programs: dict[Any, Program] = {}
        self._last: tuple[Feed, Program] | None = None

    def __call__(self, feed: Feed) -> Any:
        if self._last is None or self._last[0] is not feed:
            shapes = repr((feed.iterator.element_spec, feed.spec))
            key = (shapes, feed.layout, feed.steps_per_execution, feed.steps_per_call)
            if key not in self._programs:
                self._programs[key] = Program(self._model, self._mode, feed)
            self._last = feed, self._programs[key]
            vars(self._model)["_memory_estimate"] = self._last[1].profile.memory
        program = self._last[1]
        with feed.layout.configured.running(program.profile):
            return program.execute(feed.iterator)


class Program:
    def __init__(self, model: Any, mode: str, feed: Feed) -> None:
        layout, trains = feed.layout, mode == "train"
        schedule = layout.schedule(feed.steps_per_execution, training=trains)
        self._model, self._mode, self._spec, self._replicas = model, mode, feed.spec, layout.replicas
        self._batches = feed.steps_per_call * layout.replicas
        self._per_update = layout.accumulation_steps * layout.replicas if trains else 1
        with_peers, instance = trains and layout.configured.has_peers, layout.configured.instance
        self._accumulates = self._per_update > 1 or with_peers
        divisor = layout.accumulation_steps if layout.accumulation.mean else 1
        self._accumulator = Accumulator(divisor, with_peers=with_peers)
        in_sync = instance.total_replicas if instance and options.by_model[model].in_popdist_strategy else 1

        with scopes.inside(scopes.replicas, layout.replicas), contextlib.ExitStack() as stack:
            stack.enter_context(wrapped(TFOptimizer, "minimize", _minimize))
            if in_sync > 1:
                stack.enter_context(peers.dividing_the_loss(in_sync))
            if self._accumulates:
                stack.enter_context(self._accumulator.intercepting(model.optimizer))
            trace = tracing.trace(model, getattr(model, f"{mode}_step"), feed.spec)
        if with_peers and in_sync > 1:
            peers.start_alike(model)
        self._step = trace.function
        self._apply = tf.function(self._accumulator.apply, autograph=False).get_concrete_function()
        loop = tf.function(self._predict if mode == "predict" else self._loop, autograph=False)
        self.execute = loop.get_concrete_function(feed.iterator)

        estimator = Estimator(model, trace, layout, schedule)
        batch_size = next((spec.shape[0] for spec in tf.nest.flatten(feed.spec) if spec.shape.rank), 1)
        batches = feed.steps_per_execution * layout.replicas
        returned = batches if mode == "predict" else layout.replicas
        self.profile = Profile(
            model=model.name,
            framework="Keras",
            replicas=layout.replicas,
            batching=(
                f"batch size {batch_size} × steps per execution {feed.steps_per_execution} × "
                f"replicas {layout.replicas} = {batch_size * batches} samples"
            ),
            memory=estimator.estimate(),
            stage_ipus=list(layout.stage_ipus),
            schedule=schedule,
            operations=estimator.operations(),
            transfers=[
                *graphs.transfers("data", feed.spec, to_ipu=True, count=batches),
                *graphs.transfers("result", self._step.structured_outputs, to_ipu=False, count=returned),
            ],
        )
        layout.configured.compile(MODES[mode], self.profile, lambda: estimator.alternatives(batch_size))

    def _next_result(self, iterator: Any) -> Any:
        def fixed(tensor: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
            return tf.ensure_shape(tf.cast(tensor, spec.dtype), spec.shape)

        return self._step(tf.nest.map_structure(fixed, next(iterator), self._spec))

    def _count(self) -> tf.Variable:
        counter = getattr(self._model, f"_{self._mode}_counter")
        counter.assign_add(self._batches // self._replicas, read_value=False)
        return counter

    def _loop(self, iterator: Any) -> Any:
        def batch(position: Any, logs: Any) -> Any:
            statistics = self._replica_statistics()
            before = [tf.identity(variable) for variable in statistics]
            logs = self._next_result(iterator)
            for variable, value in zip(statistics, before):
                variable.assign(tf.where(tf.equal(position % self._replicas, 0), variable, value))
            return logs

        def update(position: Any, logs: Any) -> Any:
            self._accumulator.clear()
            logs = _repeat(self._per_update, batch, logs)
            self._apply()
            return logs

        nothing = tf.nest.map_structure(_zeros, self._step.structured_outputs)
        logs = _repeat(self._batches // self._per_update, update if self._accumulates else batch, nothing)
        training.write_scalar_summaries(logs, step=self._count())
        return logs

    def _replica_statistics(self) -> list[tf.Variable]:
        """Each replica has its own, and the host gets the first's. The others' are never read in training."""
        if self._replicas == 1 or self._mode != "train":
            return []
        norms = [one for one in self._model._flatten_layers() if isinstance(one, BatchNormalizationBase)]
        return [variable for one in norms if one.built for variable in (one.moving_mean, one.moving_variance)]

    def _predict(self, iterator: Any) -> Any:
        def batch(position: Any, arrays: list[tf.TensorArray]) -> list[tf.TensorArray]:
            results = tf.nest.flatten(self._next_result(iterator))
            return [array.write(position, result) for array, result in zip(arrays, results)]

        outputs = self._step.structured_outputs
        arrays = _repeat(
            self._batches,
            batch,
            [tf.TensorArray(one.dtype, self._batches) for one in tf.nest.flatten(outputs)],
        )
        self._count()
        joined = [
            array.stack() if one.shape.rank == 0 else array.concat()
            for array, one in zip(arrays, tf.nest.flatten(outputs))
        ]
        return tf.nest.pack_sequence_as(outputs, joined)


def _minimize(original: Any, wrapper: TFOptimizer, loss: Any, var_list: Any, **tape: Any) -> None:
    """Keras itself would go round the compute_gradients of one of TensorFlow 1's optimizers."""
    wrapper.apply_gradients(wrapper.optimizer.compute_gradients(loss, var_list))


def _zeros(like: tf.Tensor) -> tf.Tensor:
    known = [size or 0 for size in like.shape] if like.shape.rank else []
    return tf.compat.v1.placeholder_with_default(tf.zeros(known, like.dtype), like.shape)


def _repeat(count: int, body: Callable[[Any, Any], Any], state: Any) -> Any:
    if count == 1:
        return body(0, state)
    return tf.while_loop(
        lambda position, state: position < count,
        lambda position, state: (position + 1, body(position, state)),
        (0, state),
        parallel_iterations=1,
    )[1]
