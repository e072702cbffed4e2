"""The branches of the Options tree: Training, Precision, TensorLocations and the rest."""

from __future__ import annotations

import os
from typing import Any

import torch

from poptorch._errors import refuse, require
from poptorch._logging import logger
from poptorch._options.node import OptionNode
from poptorch.enums import HalfFloatCastingBehavior, MeanReductionStrategy, ReductionType

POPART_HONOURED = frozenset(
    {"autoRecomputation", "enableStochasticRounding", "groupNormStridedChannelGrouping"}
)
# Scheduling, layout and compiler tuning. A name here also covers its dotted fields.
POPART_WITHOUT_EFFECT = frozenset(
    {
        "accumulateOuterFragmentSettings",
        "batchSerializationSettings",
        "cachePath",
        "compileEngine",
        "constantWeights",
        "convolutionOptions",
        "decomposeGradSum",
        "defaultBufferingDepth",
        "defaultPrefetchBufferingDepth",
        "delayVarUpdates",
        "disableGradAccumulationTensorStreams",
        "disableOptimizerStateTensorStreams",
        "enableEngineCaching",
        "enableExplicitIR",
        "enableGradientAccumulation",
        "enableOutlining",
        "enablePrefetchDatastreams",
        "enableStableNorm",
        "engineOptions",
        "explicitRecomputation",
        "gclOptions",
        "groupHostSync",
        "lstmOptions",
        "matmulOptions",
        "mergeVarUpdate",
        "mergeVarUpdateMemThreshold",
        "outlineThreshold",
        "partialsTypeMatMuls",
        "rearrangeAnchorsOnHost",
        "replicatedCollectivesSettings",
        "reportOptions",
        "saveInitializersToFile",
        "scheduleNonWeightUpdateGradientConsumersEarly",
        "subgraphCopyingStrategy",
        "swapLimitScheduler",
        "timeLimitScheduler",
        "virtualGraphMode",
    }
)


class TrainingOptions(OptionNode):
    def _defaults(self) -> dict[str, Any]:
        return {
            "gradient_accumulation": 1,
            "accumulation_and_replication_reduction_type": ReductionType.Mean,
            "mean_reduction_strategy": None,
            "automatic_loss_scaling": False,
            "convolution_dithering": False,
        }

    def gradientAccumulation(self, gradient_accumulation: int) -> TrainingOptions:
        return self._set_count("gradient_accumulation", gradient_accumulation)

    def accumulationAndReplicationReductionType(self, reduction_type: ReductionType) -> TrainingOptions:
        require(reduction_type is not ReductionType.NoReduction, "Gradients are reduced by Mean or by Sum.")
        return self._set("accumulation_and_replication_reduction_type", reduction_type, ReductionType)

    def setMeanAccumulationAndReplicationReductionStrategy(
        self, mean_reduction_strategy: MeanReductionStrategy
    ) -> TrainingOptions:
        return self._set("mean_reduction_strategy", mean_reduction_strategy, MeanReductionStrategy)

    def setAutomaticLossScaling(self, enabled: bool) -> TrainingOptions:
        return self._set("automatic_loss_scaling", enabled, bool)

    def setConvolutionDithering(self, enabled: bool) -> TrainingOptions:
        return self._set("convolution_dithering", enabled, bool)


class PrecisionOptions(OptionNode):
    def _defaults(self) -> dict[str, Any]:
        return {
            "stochastic_rounding": False,
            "partials_type": torch.float32,
            "floating_point_exceptions": False,
        }

    def enableStochasticRounding(self, enabled: bool) -> PrecisionOptions:
        return self._set("stochastic_rounding", enabled, bool)

    def enableFloatingPointExceptions(self, enabled: bool) -> PrecisionOptions:
        return self._set("floating_point_exceptions", enabled, bool)

    def setPartialsType(self, dtype: torch.dtype) -> PrecisionOptions:
        if dtype not in (torch.float16, torch.float32):
            raise ValueError(f"The type of partials must be torch.float16 or torch.float32, not {dtype!r}.")
        return self._set("partials_type", dtype)

    def halfFloatCasting(self, half_float_casting: HalfFloatCastingBehavior) -> PrecisionOptions:
        logger.warning("halfFloatCasting has no effect since SDK 3.0: half with float gives float.")
        return self

    def runningStatisticsAlwaysFloat(self, value: bool) -> PrecisionOptions:
        logger.warning("runningStatisticsAlwaysFloat has no effect since SDK 3.0: cast the buffers instead.")
        return self


class TensorLocationSettings(OptionNode):
    def _defaults(self) -> dict[str, Any]:
        return {
            "on_chip": True,
            "replicated_tensor_sharding": False,
            "io_tiles_to_load": False,
            "io_tiles_to_store": False,
            "min_elements_for_off_chip": 2,
            "min_elements_for_replicated_tensor_sharding": 8192,
        }

    def useOnChipStorage(self, use: bool = True) -> TensorLocationSettings:
        return self._set("on_chip", use, bool)

    def useReplicatedTensorSharding(self, use: bool = True) -> TensorLocationSettings:
        return self._set("replicated_tensor_sharding", use, bool)

    def useIOTilesToLoad(self, use: bool = True) -> TensorLocationSettings:
        return self._set("io_tiles_to_load", use, bool)

    def useIOTilesToStore(self, use: bool = True) -> TensorLocationSettings:
        return self._set("io_tiles_to_store", use, bool)

    def minElementsForOffChip(self, min_elements: int) -> TensorLocationSettings:
        return self._set_count("min_elements_for_off_chip", min_elements, least=0)

    def minElementsForReplicatedTensorSharding(self, min_elements: int) -> TensorLocationSettings:
        return self._set_count("min_elements_for_replicated_tensor_sharding", min_elements, least=0)


class TensorLocationOptions(OptionNode):
    def _defaults(self) -> dict[str, Any]:
        kinds = ("activation", "weight", "optimizer", "accumulator")
        return {"io_tiles": 0, **{f"location_{kind}": TensorLocationSettings() for kind in kinds}}

    def _locate(self, kind: str, location: TensorLocationSettings) -> TensorLocationOptions:
        copy = location._clone() if isinstance(location, TensorLocationSettings) else location
        return self._set(f"location_{kind}", copy, TensorLocationSettings)

    def setActivationLocation(self, location: TensorLocationSettings) -> TensorLocationOptions:
        return self._locate("activation", location)

    def setWeightLocation(self, location: TensorLocationSettings) -> TensorLocationOptions:
        return self._locate("weight", location)

    def setOptimizerLocation(self, location: TensorLocationSettings) -> TensorLocationOptions:
        return self._locate("optimizer", location)

    def setAccumulatorLocation(self, location: TensorLocationSettings) -> TensorLocationOptions:
        return self._locate("accumulator", location)

    def numIOTiles(self, num_tiles: int) -> TensorLocationOptions:
        require(
            num_tiles in range(32, 193, 2), f"numIOTiles must be even, from 32 to 192, not {num_tiles!r}."
        )
        return self._set("io_tiles", num_tiles, int)


class DistributedOptions(OptionNode):
    def _defaults(self) -> dict[str, Any]:
        return {"processId": 0, "numProcesses": 1}

    def configureProcessId(self, process_id: int, num_processes: int) -> DistributedOptions:
        require(0 <= process_id < num_processes, f"There is no process {process_id} of {num_processes}.")
        return self._set_count("numProcesses", num_processes)._set("processId", process_id, int)

    def setEnvVarNames(self, var_num_processes: str, var_process_id: str) -> DistributedOptions:
        return self.configureProcessId(
            int(os.environ.get(var_process_id, 0)), int(os.environ.get(var_num_processes, 1))
        )

    def disable(self) -> DistributedOptions:
        return self.configureProcessId(0, 1)


class JitOptions(OptionNode):
    def traceModel(self, trace_model: bool) -> JitOptions:
        if trace_model:
            raise ValueError("Jit.traceModel(True) is gone since SDK 3.1, which has only the dispatcher.")
        return self


class PopartOptions(OptionNode):
    def _defaults(self) -> dict[str, Any]:
        return {"options": {}, "patterns": {}}

    def set(self, key: str, value: Any) -> PopartOptions:
        if key not in POPART_HONOURED and key.partition(".")[0] not in POPART_WITHOUT_EFFECT:
            refuse(f"The PopART option {key!r}", "it is unknown here, or could change results. Leave it out.")
        return self._set("options", {**self.options, key: value})

    def setEngineOptions(self, engine_options: dict[str, str]) -> PopartOptions:
        return self.set("engineOptions", engine_options)

    def setPatterns(self, patterns: dict[str, bool], level: int = 2) -> PopartOptions:
        return self._set("patterns", patterns, dict)
