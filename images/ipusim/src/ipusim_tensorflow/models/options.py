"""What a model's IPU methods have set."""

from __future__ import annotations

import numbers
import weakref
from dataclasses import dataclass
from typing import Any

from ipusim_tensorflow.enums import GradientAccumulationReductionMethod, PipelineSchedule
from ipusim_tensorflow.refusals import refuse

WITHOUT_EFFECT = (
    "backward_propagation_stages_poplar_options",
    "forward_propagation_stages_poplar_options",
    "weight_update_poplar_options",
    "recomputation_mode",
    "replicated_optimizer_state_sharding",
)


@dataclass(frozen=True)
class Accumulation:
    """The options of set_gradient_accumulation_options, or those of set_pipelining_options."""

    steps: int | None = None
    mean: bool = False
    offload_optimizer: bool = True
    schedule: PipelineSchedule = PipelineSchedule.Grouped
    device_mapping: tuple[int, ...] | None = None


@dataclass
class ModelOptions:
    in_popdist_strategy: bool = False
    accumulation: Accumulation | None = None
    pipelining: Accumulation | None = None
    assignments: list[Any] | None = None
    asynchronous_callbacks: bool = False
    # A subclass names its stages as it runs, so only a trace finds how many it has.
    traced_stage_count: int | None = None


# Kept beside the models, as Keras would track an attribute and try to save it.
by_model: weakref.WeakKeyDictionary[Any, ModelOptions] = weakref.WeakKeyDictionary()


def is_index(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0


def positive(name: str, value: Any) -> int:
    if not (is_index(value) and value > 0):
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def is_mean(method: Any) -> bool:
    name = str(getattr(method, "name", method)).upper()
    if name not in GradientAccumulationReductionMethod.__members__:
        raise ValueError(f"The reduction method must be 'sum', 'mean' or 'running_mean', not {method!r}.")
    return name != "SUM"


def accumulation(steps: Any, method: Any, others: dict[str, Any], **pipelining: Any) -> Accumulation:
    if steps is not None:
        steps = positive("gradient_accumulation_steps_per_replica", steps)
    offload = others.pop("offload_weight_update_variables", None)
    for key in others:
        if key not in WITHOUT_EFFECT:
            refuse(f"The option {key}")
    return Accumulation(steps, is_mean(method), offload is not False, **pipelining)
