"""Places operations on IPUs, and checks the counts that hardware insists on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ipusim import hardware
from poptorch._compiler.graph import BEFORE_ANY_BLOCK, Graph
from poptorch._errors import BACK_END, Error
from poptorch._logging import logger
from poptorch.options import Options


@dataclass
class PlacedStage:
    """The nodes from `start` up to `end`."""

    ipu: int
    phase: int
    start: int
    end: int


def place(graph: Graph, strategy: dict[str, Any]) -> list[PlacedStage]:
    places = {BEFORE_ANY_BLOCK: (0, 0), **dict(enumerate(_block_places(graph, strategy)))}
    stages: list[PlacedStage] = []
    for position, node in enumerate(graph.nodes):
        if node.constant:
            continue
        ipu, phase = places[node.block]
        if not stages or (ipu, phase) != (stages[-1].ipu, stages[-1].phase):
            stages.append(PlacedStage(ipu, phase, position if stages else 0, len(graph.nodes)))
    for stage, following in zip(stages, stages[1:]):
        stage.end = following.start
    return stages or [PlacedStage(0, 0, 0, len(graph.nodes))]


def _block_places(graph: Graph, strategy: dict[str, Any]) -> list[tuple[int, int]]:
    """The IPU and phase of each block."""
    places = []
    ipu_by_name: dict[str, int] = {}
    for name, requested in graph.blocks:
        stage = strategy["blocks"].get(name)
        if strategy["blocks"] and stage is None:
            raise Error(
                f"The block {name!r} is in no Stage of the execution strategy, which has "
                f"{', '.join(map(repr, strategy['blocks']))}. Add a Stage for it."
            )
        choices = [requested, ipu_by_name.get(name), len(ipu_by_name) if strategy["auto_increment"] else None]
        if stage:
            choices = [stage["ipu"], requested, stage["position"]]
        ipu = next((choice for choice in choices if choice is not None), None)
        if ipu is None:
            raise Error(
                f"The block {name!r} has no ipu_id, which AutoStage.SameAsIpu needs. Give it one, or use "
                "setExecutionStrategy with AutoStage.AutoIncrement or with Stage objects."
            )
        ipu_by_name[name] = ipu
        places.append((ipu, stage["phase"] if stage else 0))
    return places


def ipus_per_replica(stages: list[PlacedStage]) -> int:
    return max(stage.ipu for stage in stages) + 1


def ipus_to_reserve(stages: list[PlacedStage], options: Options, *, on_hardware: bool) -> int:
    per_replica = ipus_per_replica(stages)
    needed = per_replica * options.replication_factor
    rounded = hardware.next_power_of_two(needed)
    if not on_hardware:
        return needed
    usage = f"{per_replica} per replica × {options.replication_factor} replica(s)"
    if needed > hardware.MOST_IPUS:
        raise Error(
            f"Too many IPUs requested ({needed}): {usage}. One process can hold {hardware.MOST_IPUS}.",
            BACK_END,
        )
    if rounded != needed:
        if not options.auto_round_num_ipus:
            raise Error(
                f"The model uses {needed} IPUs ({usage}), but IPUs come in powers of two, so it must reserve "
                f"a minimum of {rounded}. Change the placement or the replicas, or call "
                "autoRoundNumIPUs(True) to reserve idle ones.",
                BACK_END,
            )
        logger.warning(f"Reserving {rounded} IPUs for a model that uses {needed}: the rest will be idle.")
    return rounded


def check_pipeline_length(stages: list[PlacedStage], options: Options, *, training: bool) -> None:
    if options.execution_strategy["kind"] != "pipelined":
        return
    count = len(stages)
    if training:
        setter, actual, least = (
            "Training.gradientAccumulation",
            options.Training.gradient_accumulation,
            2 * count - 1,
        )
        detail = f"{count} stages forward and {count - 1} more backward"
    else:
        setter, actual, least = "deviceIterations", options.device_iterations, count
        detail = "one micro-batch for each"
    if actual < least:
        raise Error(
            f"{setter} is {actual}, but must be at least the number of pipeline stages ({least}) to fill "
            f"the pipeline: {detail}. Raise it to {least}, or use poptorch.ShardedExecution.",
            BACK_END,
        )
