"""What a Keras model's set_pipelining_options takes."""

from __future__ import annotations

from dataclasses import dataclass

from ipusim_tensorflow.enums import PipelineSchedule, RecomputationMode
from ipusim_tensorflow.refusals import other_names

__all__ = ["PipelineSchedule", "PipelineStageOptions", "RecomputationMode"]
__getattr__ = other_names(__name__)


@dataclass
class PipelineStageOptions:
    convolution_options: dict[str, str] | None = None
    matmul_options: dict[str, str] | None = None
    slice_options: dict[str, str] | None = None
