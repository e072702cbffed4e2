"""keras.ipu on simulated IPUs."""

import importlib as _importlib
import sys as _sys

from ipusim_tensorflow.models import extension as _extension
from ipusim_tensorflow.models.stages import LayerAssignment as _Layer
from ipusim_tensorflow.models.stages import NestedAssignment as _Nested
from ipusim_tensorflow.models.stages import PipelineStage
from ipusim_tensorflow.refusals import other_names as _other_names

FunctionalLayerPipelineStageAssignment = _Layer
ModelLayerPipelineStageAssignment = _Layer
SequentialLayerPipelineStageAssignment = _Layer
FunctionalNestedModelPipelineStageAssignment = _Nested
NestedModelPipelineStageAssignment = _Nested
SequentialNestedModelPipelineStageAssignment = _Nested

__all__ = [
    "FunctionalLayerPipelineStageAssignment",
    "FunctionalNestedModelPipelineStageAssignment",
    "ModelLayerPipelineStageAssignment",
    "NestedModelPipelineStageAssignment",
    "PipelineStage",
    "SequentialLayerPipelineStageAssignment",
    "SequentialNestedModelPipelineStageAssignment",
]
__getattr__ = _other_names(__name__)

_extension.install()
# `from tensorflow import keras` and `import tensorflow.keras` give different modules.
for _name in ("keras.api._v2.keras", "tensorflow.keras"):
    vars(_importlib.import_module(_name))["ipu"] = _sys.modules[__name__]
