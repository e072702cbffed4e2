"""poptorch.Options, the root of the tree."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import torch

from poptorch._errors import refuse, require
from poptorch._options.branches import (
    DistributedOptions,
    JitOptions,
    PopartOptions,
    PrecisionOptions,
    TensorLocationOptions,
    TrainingOptions,
)
from poptorch._options.config_file import apply_file, apply_json
from poptorch._options.node import OptionNode
from poptorch._options.strategies import PipelinedExecution, Strategy
from poptorch.enums import CommGroupType, ConnectionType, OutputMode, SyncPattern

# The names that the SDK's reference gives the branches.
_DistributedOptions, _JitOptions, _PrecisionOptions = DistributedOptions, JitOptions, PrecisionOptions
_TensorLocationOptions, _TrainingOptions = TensorLocationOptions, TrainingOptions


class Options(OptionNode):
    """How a model is compiled and fed. Setters chain, and values read back in snake case."""

    def __init__(self) -> None:
        super().__init__()
        self.Distributed.setEnvVarNames("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")
        try:
            self.from_json(os.environ.get("POPTORCH_DEFAULT_OPTIONS") or "{}")
        except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f'POPTORCH_DEFAULT_OPTIONS must be JSON such as {{"deviceIterations": 4}}: {error}'
            ) from None

    def _defaults(self) -> dict[str, Any]:
        return {
            "device_iterations": 1,
            "replication_factor": 1,
            "input_group_size": 1,
            "input_group_type": CommGroupType.Consecutive,
            "output_mode": OutputMode.Default,
            "output_return_period": 1,
            "execution_strategy": PipelinedExecution()._describe(),
            "auto_round_num_ipus": False,
            "random_seed": None,
            "broadcast_buffers": True,
            "anchored_tensors": {},
            "updatable_named_buffers": [],
            "synthetic_data": False,
            "connection_type": ConnectionType.Always,
            "ipu_id": None,
            "use_model": None,
            "ipu_version": None,
            "cache_path": os.environ.get("POPTORCH_CACHE_DIR") or None,
            "available_memory_proportion": {},
            "sync_pattern": SyncPattern.Full,
            "stable_norm": False,
            "profile_dir": None,
            "log_cycle_count": False,
            "log_dir": ".",
            "max_repeat_logs": 4,
            "model_name": None,
            "show_compilation_progress_bar": True,
            "relax_optimizer_checks": False,
            "module_namescope": True,
            "source_location_excludes": [],
            "Training": TrainingOptions(),
            "Precision": PrecisionOptions(),
            "TensorLocations": TensorLocationOptions(),
            "Distributed": DistributedOptions(),
            "Jit": JitOptions(),
            "_Popart": PopartOptions(),
        }

    @property
    def _popart(self) -> PopartOptions:
        return self._Popart

    def clone(self) -> Options:
        """An unfrozen copy."""
        return self._clone()

    def toDict(self) -> dict[str, Any]:
        return self._describe()

    def loadFromFile(self, filepath: str) -> Options:
        apply_file(self, filepath)
        return self

    def from_json(self, string: str) -> Options:
        """Call setters by name, as in '{"deviceIterations": 4, "Training.gradientAccumulation": 8}'."""
        apply_json(self, string)
        return self

    def deviceIterations(self, device_iterations: int) -> Options:
        return self._set_count("device_iterations", device_iterations)

    def replicationFactor(self, replication_factor: int) -> Options:
        return self._set_count("replication_factor", replication_factor)

    def outputMode(self, output_mode: OutputMode, output_return_period: int | None = None) -> Options:
        period = _period(output_mode, output_return_period)
        return self._set("output_mode", output_mode, OutputMode)._set_count("output_return_period", period)

    def defaultOutputMode(self) -> bool:
        return self.output_mode is OutputMode.Default

    def anchorTensor(
        self,
        short_name: str,
        long_name: str,
        output_mode: OutputMode | None = None,
        output_return_period: int = 1,
    ) -> None:
        mode = OutputMode.Default if output_mode is None else output_mode
        anchor = [long_name, mode, _period(mode, output_return_period)]
        self._set("anchored_tensors", {**self.anchored_tensors, short_name: anchor})

    def setExecutionStrategy(self, strategy: Strategy) -> Options:
        return self._set("execution_strategy", strategy, Strategy)

    def autoRoundNumIPUs(self, auto_round_num_ipus: bool = True) -> Options:
        return self._set("auto_round_num_ipus", auto_round_num_ipus, bool)

    def randomSeed(self, random_seed: int) -> Options:
        self._set("random_seed", random_seed, int)
        torch.manual_seed(random_seed)
        return self

    def broadcastBuffers(self, broadcast_buffers: bool = True) -> Options:
        return self._set("broadcast_buffers", broadcast_buffers, bool)

    def inputReplicaGrouping(self, input_group_size: int, input_group_type: CommGroupType) -> Options:
        """Give the same piece of the batch to each group of this many replicas."""
        if input_group_type not in (CommGroupType.Consecutive, CommGroupType.Orthogonal):
            raise ValueError(
                "input_group_type must be CommGroupType.Consecutive or CommGroupType.Orthogonal."
            )
        self._set("input_group_type", input_group_type, CommGroupType)
        return self._set_count("input_group_size", input_group_size)

    def updatableNamedBuffers(self, buffers: list[str]) -> Options:
        return self._set("updatable_named_buffers", buffers, list)

    def enableSyntheticData(self, enabled: bool | int) -> Options:
        # Graphcore's applications pass the number of a popart.SyntheticDataMode.
        return self._set("synthetic_data", bool(enabled) if isinstance(enabled, int) else enabled, bool)

    def connectionType(self, connection_type: ConnectionType) -> Options:
        return self._set("connection_type", connection_type, ConnectionType)

    def useIpuId(self, ipu_id: int) -> Options:
        return self._set_count("ipu_id", ipu_id, least=0)

    def useIpuModel(self, use_model: bool) -> Options:
        return self._set("use_model", use_model, bool)

    def useOfflineIpuTarget(self, ipu_version: int = 2) -> Options:
        if ipu_version not in (2, 21):
            refuse(f"IPU version {ipu_version!r}", "only Mk2 is. Use ipu_version=2.")
        return self._set("ipu_version", ipu_version).connectionType(ConnectionType.Never)

    def enableExecutableCaching(self, path: str | os.PathLike[str] | None) -> Options:
        return self._set("cache_path", None if path is None else os.fspath(path))

    def setAvailableMemoryProportion(self, available_memory_proportion: Mapping[str, float]) -> Options:
        require(isinstance(available_memory_proportion, Mapping), 'Expected a dict such as {"IPU0": 0.3}.')
        proportions = {}
        for key, proportion in available_memory_proportion.items():
            require(
                str(key)[:3] == "IPU" and key[3:].isdigit(), f'Expected a key such as "IPU0", not {key!r}.'
            )
            require(0 <= proportion <= 1, f"The proportion for {key} must be from 0 to 1, not {proportion}.")
            proportions[int(key[3:])] = proportion
        return self._set("available_memory_proportion", proportions)

    def syncPattern(self, sync_pattern: SyncPattern) -> Options:
        return self._set("sync_pattern", sync_pattern, SyncPattern)

    def enableStableNorm(self, enabled: bool) -> Options:
        return self._set("stable_norm", enabled, bool)

    def enableProfiling(self, profile_dir: str | None = None) -> Options:
        return self._set("profile_dir", os.fspath(profile_dir or "."))

    def logCycleCount(self, log_cycle_count: bool) -> Options:
        return self._set("log_cycle_count", log_cycle_count, bool)

    def logDir(self, log_dir: str) -> Options:
        return self._set("log_dir", os.fspath(log_dir))

    def maxRepeatLogs(self, max_lines: int | None) -> Options:
        return self._set_count("max_repeat_logs", max_lines or 0, least=0)

    def modelName(self, name: str) -> Options:
        return self._set("model_name", name, str)

    def showCompilationProgressBar(self, show: bool = True) -> Options:
        return self._set("show_compilation_progress_bar", show, bool)

    def relaxOptimizerAttributesChecks(self, relax: bool = True) -> Options:
        return self._set("relax_optimizer_checks", relax, bool)

    def disableModuleNamescope(self) -> Options:
        return self._set("module_namescope", False)

    def sourceLocationExcludes(self, excludes: list[str]) -> Options:
        return self._set("source_location_excludes", excludes, list)

    def appendToLocationExcludes(self, *excludes: str) -> Options:
        return self.sourceLocationExcludes([*self.source_location_excludes, *excludes])

    def _snapshot(self) -> Options:
        """Freeze these options, and return a frozen copy in which the strategy is plain data."""
        self._freeze()
        snapshot = self.clone()
        if isinstance(self.execution_strategy, Strategy):
            snapshot._set("execution_strategy", self.execution_strategy._describe())
        snapshot._freeze()
        return snapshot


def _period(mode: OutputMode, period: int | None) -> int:
    require(isinstance(mode, OutputMode), f"Expected a poptorch.OutputMode, not {mode!r}.")
    if mode is not OutputMode.EveryN:
        return 1
    require(
        isinstance(period, int) and period > 0, "OutputMode.EveryN needs a positive output_return_period."
    )
    return period or 1
