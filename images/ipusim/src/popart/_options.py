"""SessionOptions."""

from __future__ import annotations

import copy
from typing import Any

from popart._enums import RecomputationType, ReductionType, VirtualGraphMode
from popart._errors import Partial, popart_exception, refuse

HONOURED = {
    "accumulationAndReplicationReductionType": ReductionType.Sum,
    "accumulationFactor": 1,
    "autoRecomputation": RecomputationType.NoRecompute,
    "constantWeights": True,
    "enableGradientAccumulation": False,
    "enablePipelining": False,
    "enableReplicatedGraphs": False,
    "replicatedGraphCount": 1,
    "virtualGraphMode": VirtualGraphMode.Off,
}
WITHOUT_EFFECT = {
    "cachePath": "session_cache",
    "convolutionOptions": {},
    "enableEngineCaching": False,
    "enableOutlining": True,
    "enablePrefetchDatastreams": True,
    "engineOptions": {},
    "matmulOptions": {},
    "outlineThreshold": 1.0,
    "partialsTypeMatMuls": "",
    "rearrangeAnchorsOnHost": True,
    "reportOptions": {},
}


class SessionOptions(Partial):
    def __init__(self) -> None:
        vars(self).update(copy.deepcopy({**HONOURED, **WITHOUT_EFFECT}))

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            refuse(f"SessionOptions.{name}", "Leave it out.")
        if name == "virtualGraphMode" and value == VirtualGraphMode.ExecutionPhases:
            refuse(f"virtualGraphMode {value!r}", "Use Auto, or Manual with Builder.virtualGraph.")
        if name == "accumulationAndReplicationReductionType" and value == ReductionType.NoReduction:
            raise popart_exception(f"{name} must be ReductionType.Sum or ReductionType.Mean.")
        vars(self)[name] = value

    def _count(self, name: str, switch: str) -> int:
        """A count that is above 1 only with its switch."""
        count = getattr(self, name)
        if not isinstance(count, int) or count < 1:
            raise popart_exception(f"{name} must be a whole number from 1, not {count!r}.")
        if count != 1 and not getattr(self, switch):
            raise popart_exception(f"{name} needs {switch} = True.")
        return count
