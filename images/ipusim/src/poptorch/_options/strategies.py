"""Execution strategies: how named blocks map to IPUs."""

from __future__ import annotations

from typing import Any

from poptorch._errors import require
from poptorch._logging import advise
from poptorch.enums import AutoStage, Liveness


def check_ipu_id(ipu: object) -> None:
    require(isinstance(ipu, int) and ipu >= 0, f"An IPU id must be an integer from 0, not {ipu!r}.")


class Stage:
    """Blocks that run on one IPU."""

    def __init__(self, *block_ids: str) -> None:
        require(all(isinstance(name, str) for name in block_ids), "A Stage takes the names of its blocks.")
        self.blocks = list(block_ids)
        self._ipu: int | None = None

    def ipu(self, ipu: int) -> Stage:
        check_ipu_id(ipu)
        self._ipu = ipu
        return self


def _as_stage(stage: Stage | str) -> Stage:
    require(isinstance(stage, (Stage, str)), f"Expected a Stage or the name of a block, not {stage!r}.")
    return Stage(stage) if isinstance(stage, str) else stage


class Phase:
    """Stages whose weights are on the IPUs at the same time. Names alone make one stage together."""

    def __init__(self, *stages: Any) -> None:
        only_names = stages and all(isinstance(stage, str) for stage in stages)
        self.stages = [Stage(*stages)] if only_names else [_as_stage(stage) for stage in stages]

    def stage(self, idx: int) -> Stage:
        return self.stages[idx]

    def ipus(self, *ipus: int) -> Phase:
        if len(self.stages) == 1 and len(ipus) == len(self.stages[0].blocks) > 1:
            advise(
                "The SDK may take a Phase of names as one stage, on one IPU. Give each name its own Stage."
            )
            self.stages = [Stage(name) for name in self.stages[0].blocks]
        require(len(ipus) == len(self.stages), f"This phase needs {len(self.stages)} IPU ids, one per stage.")
        for stage, ipu in zip(self.stages, ipus):
            stage.ipu(ipu)
        return self


class Strategy:
    _kind: str
    _auto = AutoStage.SameAsIpu
    _phases: list[Phase]

    def stage(self, block_id: str) -> Stage:
        found = [stage for phase in self._phases for stage in phase.stages if block_id in stage.blocks]
        require(found, f"No stage has a block named {block_id!r}.")
        return found[0]

    def _describe(self) -> dict[str, Any]:
        """As data. Each block has its stage's IPU, if set, its stage's position, and its phase."""
        blocks = {}
        for number, phase in enumerate(self._phases):
            for position, stage in enumerate(phase.stages):
                for name in stage.blocks:
                    require(name not in blocks, f"The block {name!r} is in more than one stage.")
                    blocks[name] = {"ipu": stage._ipu, "position": position, "phase": number}
        return {"kind": self._kind, "auto_increment": self._auto == AutoStage.AutoIncrement, "blocks": blocks}


class PipelinedExecution(Strategy):
    _kind = "pipelined"

    def __init__(self, *args: AutoStage | Stage | str) -> None:
        if len(args) == 1 and isinstance(args[0], AutoStage):
            self._auto, args = args[0], ()
        self._phases = [Phase(*map(_as_stage, args))]  # type: ignore[arg-type]


class ShardedExecution(PipelinedExecution):
    _kind = "sharded"


class _PhasedExecution(Strategy):
    _kind = "phased"

    def __init__(self, *phases: Phase | Stage | str | list[Any]) -> None:
        if len(phases) == 1 and isinstance(phases[0], list) and all(isinstance(p, Phase) for p in phases[0]):
            phases = tuple(phases[0])
        self._phases = [
            phase if isinstance(phase, Phase) else Phase(*phase) if isinstance(phase, list) else Phase(phase)
            for phase in phases
        ]

    def phase(self, phase: int) -> Phase:
        return self._phases[phase]

    def useSeparateBackwardPhase(self, use: bool = True) -> _PhasedExecution:
        return self


class ParallelPhasedExecution(_PhasedExecution):
    def _describe(self) -> dict[str, Any]:
        described = super()._describe()
        for name, block in described["blocks"].items():
            if block["ipu"] is not None and block["ipu"] % 2 != block["phase"] % 2:
                advise(
                    f"The block {name!r} is in phase {block['phase']} and on IPU {block['ipu']}. It runs "
                    "here, but the SDK's guide wants even phases on even IPUs, and odd phases on odd ones."
                )
        return described


class SerialPhasedExecution(_PhasedExecution):
    def setTensorsLiveness(self, liveness: Liveness) -> SerialPhasedExecution:
        require(isinstance(liveness, Liveness), f"Expected a poptorch.Liveness, not {liveness!r}.")
        return self
