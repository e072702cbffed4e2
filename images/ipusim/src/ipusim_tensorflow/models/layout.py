"""How a model is spread over the configured IPUs, and the counts that the SDK insists on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from keras.engine import data_adapter
from keras.engine.training import Model

import popdist
from ipusim import hardware, schedules
from ipusim.text import warn
from ipusim_tensorflow import pipelines, system
from ipusim_tensorflow.models import options, stages, tracing
from ipusim_tensorflow.models.options import Accumulation


@dataclass(frozen=True)
class Layout:
    configured: system.System
    stage_ipus: tuple[int, ...]
    replicas: int
    accumulation: Accumulation

    @property
    def pipelined(self) -> bool:
        return len(self.stage_ipus) > 1

    @property
    def accumulation_steps(self) -> int:
        return self.accumulation.steps or 1

    def schedule(self, steps_per_execution: int, *, training: bool) -> schedules.Schedule:
        """Raises ValueError for counts that do not fill it."""
        kind, count, steps = (
            self.accumulation.schedule.name.lower(),
            len(self.stage_ipus),
            self.accumulation_steps,
        )
        unit = pipelines.filling_count(kind, count, training=training)
        if training and steps % unit:
            raise ValueError(
                f"gradient_accumulation_steps_per_replica is {self.accumulation.steps}, but the {kind} "
                f"schedule of {count} pipeline stages needs a multiple of {unit}. "
                "Pass one to set_pipelining_options."
            )
        if training and steps_per_execution % steps:
            raise ValueError(
                f"steps_per_execution is {steps_per_execution}, but must be a multiple of "
                f"gradient_accumulation_steps_per_replica ({steps}), so that each execution ends with a "
                "weight update. Pass such a steps_per_execution to compile, and enough data for it."
            )
        if steps_per_execution < unit:
            raise ValueError(
                f"steps_per_execution is {steps_per_execution}, but must be at least the number of pipeline "
                f"stages ({count}). Pass such a steps_per_execution to compile, and enough data for it."
            )
        return schedules.Schedule(kind, count, steps if training else steps_per_execution, training)


def layout_of(model: Any, spec: Any) -> Layout:
    configured, chosen = system.current(), options.by_model[model]
    count = _stage_count(model, spec)
    if count > 1 and chosen.accumulation:
        warn("A pipelined model ignores set_gradient_accumulation_options. Use set_pipelining_options.")
    if count == 1 and chosen.pipelining:
        warn("This model has one stage, so it ignores set_pipelining_options. Assign its layers to stages.")
    accumulation = (chosen.pipelining if count > 1 else chosen.accumulation) or Accumulation()
    stage_ipus = accumulation.device_mapping or tuple(range(count))
    if len(stage_ipus) != count:
        raise ValueError(f"device_mapping has {len(stage_ipus)} IPUs. Give one for each of {count} stages.")
    needed = hardware.next_power_of_two(max(stage_ipus) + 1)
    if needed > configured.ipus:
        raise ValueError(
            f"The model's {count} pipeline stages need {needed} IPUs, and {configured.ipus} are configured. "
            "Raise auto_select_ipus, or put stages together with device_mapping."
        )
    if chosen.in_popdist_strategy and popdist.isPopdistEnvSet() and not configured.instance:
        raise ValueError(
            "Pass the IPUConfig to popdist.tensorflow.set_ipu_config before configuring with it."
        )
    if configured.instance and needed != configured.instance.ipus_per_replica:
        raise ValueError(
            f"The model needs {needed} IPU(s) for a replica, and poprun gave it "
            f"{configured.instance.ipus_per_replica}. Pass --ipus-per-replica {needed} to poprun."
        )
    return Layout(configured, stage_ipus, configured.ipus // needed, accumulation)


def _stage_count(model: Any, spec: Any) -> int:
    chosen = options.by_model[model]
    if stages.has_fixed_layers(model) or chosen.assignments:
        return stages.count([(one.layer, one.pipeline_stage) for one in stages.leaves(stages.of(model))])

    def forward(data: Any) -> Any:
        return model(data_adapter.unpack_x_y_sample_weight(data_adapter.expand_1d(data))[0], training=False)

    # A model with a step of its own may take its data in any form, so it must ask for a pipeline.
    usual = all(getattr(type(model), name) is getattr(Model, name) for name in ("train_step", "test_step"))
    if chosen.traced_stage_count is None and (usual or chosen.pipelining):
        calls = tracing.trace(model, forward, spec).calls
        chosen.traced_stage_count = stages.count([(call.layer, call.stage) for call in calls if call.is_leaf])
    return chosen.traced_stage_count or 1
