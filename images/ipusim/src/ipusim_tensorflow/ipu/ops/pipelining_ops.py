"""Pipelines of functions, and what a Keras model's set_pipelining_options takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from ipusim_tensorflow import pipelines
from ipusim_tensorflow.enums import PipelineSchedule, RecomputationMode
from ipusim_tensorflow.refusals import other_names
from ipusim_tensorflow.sessions import totals, turns
from ipusim_tensorflow.sessions.stages import OptimizerFunctionOutput, Stages

__all__ = [
    "OptimizerFunctionOutput",
    "PipelineSchedule",
    "PipelineStageOptions",
    "RecomputationMode",
    "pipeline",
]
__getattr__ = other_names(__name__)


@dataclass
class PipelineStageOptions:
    convolution_options: dict[str, str] | None = None
    matmul_options: dict[str, str] | None = None
    slice_options: dict[str, str] | None = None


def pipeline(
    computational_stages: Sequence[Callable[..., Any]],
    gradient_accumulation_count: int,
    *,
    repeat_count: Any = 1,
    inputs: Any = None,
    infeed_queue: Any = None,
    outfeed_queue: Any = None,
    optimizer_function: Callable[..., OptimizerFunctionOutput] | None = None,
    outfeed_loss: bool = False,
    outfeed_mask: Sequence[bool] | None = None,
    accumulate_outfeed: bool = False,
    accumulate_outfeed_dtype: Any = None,
    **options: Any,
) -> tf.Operation:
    """Run batches through the stages. The first gets `inputs`, and then a batch from the infeed."""
    stages = Stages(
        computational_stages, gradient_accumulation_count, optimizer_function=optimizer_function, **options
    )
    if outfeed_loss and optimizer_function is None:
        raise ValueError("outfeed_loss needs an optimizer_function, which names the loss.")
    if outfeed_queue is None and (outfeed_loss or outfeed_mask or accumulate_outfeed):
        raise ValueError("The options of the outfeed need an outfeed_queue. Pass one.")
    constants = [tf.convert_to_tensor(one) for one in pipelines.as_list(inputs)]

    def one_batch(*args: Any, **kwargs: Any) -> list[tf.Operation]:
        results, effects = stages.forward([*constants, *args], kwargs)
        sent = _masked(results, outfeed_mask)
        if optimizer_function:
            loss, update = stages.backward(results)
            sent, effects = loss if outfeed_loss else sent, [*effects, update]
        elif results and outfeed_queue is None:
            raise ValueError("The last stage has results, so the pipeline needs an outfeed_queue. Pass one.")
        if outfeed_queue is None or not tf.nest.flatten(sent):
            return effects
        if accumulate_outfeed:
            return [*effects, _enqueue_sums(outfeed_queue, sent, stages.count, accumulate_outfeed_dtype)]
        return [*effects, outfeed_queue.enqueue(sent)]

    return turns.repeat("A pipeline", stages.count * repeat_count, one_batch, None, infeed_queue)


def _masked(results: Any, mask: Sequence[bool] | None) -> Any:
    if mask is None:
        return results
    if isinstance(results, dict) or len(mask) != len(results):
        raise ValueError("outfeed_mask needs an entry for each result in the last stage's list.")
    return [result for result, hidden in zip(results, mask) if not hidden]


def _enqueue_sums(queue: Any, structure: Any, count: int, dtype: Any) -> tf.Operation:
    tensors = [tf.convert_to_tensor(one) for one in tf.nest.flatten(structure)]
    return totals.accumulate(
        totals.accumulating_turn("A pipeline", count),
        [tf.cast(one, dtype(one) if callable(dtype) else dtype or one.dtype) for one in tensors],
        lambda sums: queue.enqueue(tf.nest.pack_sequence_as(structure, sums)),
        iterations=count,
    )
