"""Places operations on IPUs, and checks the counts that hardware insists on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ipusim import hardware
from poptorch._compiler.graph import BEFORE_ANY_BLOCK, Graph
from poptorch._errors import PYTHON
from poptorch._logging import listed, logger
from poptorch._refusals import findings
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
            findings.reject(
                f"The block {name!r} is in no Stage of the execution strategy, which has "
                f"{', '.join(map(repr, strategy['blocks']))}. Add a Stage for it.",
                kind=PYTHON,
            )
        choices = [requested, ipu_by_name.get(name), len(ipu_by_name) if strategy["auto_increment"] else None]
        if stage:
            choices = [stage["ipu"], requested, stage["position"]]
        ipu = next((choice for choice in choices if choice is not None), None)
        if ipu is None:
            findings.reject(
                f"The block {name!r} has no ipu_id, which AutoStage.SameAsIpu needs. Give it one, or use "
                "setExecutionStrategy with AutoStage.AutoIncrement or with Stage objects.",
                kind=PYTHON,
            )
            ipu = 0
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
        findings.reject(
            f"Too many IPUs requested ({needed}): {usage}. One process can hold {hardware.MOST_IPUS}.",
        )
    if rounded != needed:
        if not options.auto_round_num_ipus:
            findings.reject(
                f"The model uses {needed} IPUs ({usage}), but IPUs come in powers of two, so it must reserve "
                f"a minimum of {rounded}. Change the placement or the replicas, or call "
                "autoRoundNumIPUs(True) to reserve idle ones.",
            )
        else:
            logger.warning(f"Reserving {rounded} IPUs for a model that uses {needed}: the rest will be idle.")
    return rounded


def check_stages(graph: Graph, stages: list[PlacedStage], options: Options, trained: list[str]) -> None:
    """Warn of the placements that the guide forbids, and that are not known to fail."""
    strategy, ipus = options.execution_strategy, [stage.ipu for stage in stages]
    same_as_ipu = not (strategy["auto_increment"] or strategy["blocks"])
    if strategy["kind"] == "pipelined" and same_as_ipu and ipus != sorted(ipus):
        findings.doubt(
            f"The pipeline visits the IPUs {ipus}, and under AutoStage.SameAsIpu the SDK may not let it go "
            "back. Call setExecutionStrategy(PipelinedExecution(AutoStage.AutoIncrement))."
        )
    users: dict[int, set[int]] = {graph.state[name]: set() for name in trained}
    for stage in stages:
        for node in graph.nodes[stage.start : stage.end]:
            for value in users.keys() & set(node.reads):
                users[value].add(stage.ipu)
    shared = [name for name in trained if len(users[graph.state[name]]) > 1]
    if shared and strategy["kind"] != "phased":
        findings.doubt(
            f"The SDK may not train a weight that is used on several IPUs, though it runs here: "
            f"{listed(shared)}. Place the layers that share it on one IPU."
        )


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
        findings.reject(
            f"{setter} is {actual}, but must be at least the number of pipeline stages ({least}) to fill "
            f"the pipeline: {detail}. Raise it to {least}, or use poptorch.ShardedExecution.",
        )
