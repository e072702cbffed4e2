"""SessionOptions."""

from __future__ import annotations

import copy
from typing import Any

from popart._enums import VirtualGraphMode
from popart._errors import Partial, refuse

HONOURED = {
    "enableReplicatedGraphs": False,
    "replicatedGraphCount": 1,
    "virtualGraphMode": VirtualGraphMode.Off,
}
WITHOUT_EFFECT = {
    "cachePath": "session_cache",
    "constantWeights": True,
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
        if name == "virtualGraphMode" and value not in (VirtualGraphMode.Off, VirtualGraphMode.Manual):
            refuse(f"virtualGraphMode {value!r}", "Use Manual, with Builder.virtualGraph.")
        vars(self)[name] = value
