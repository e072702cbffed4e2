"""TF_POPLAR_FLAGS."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass

WITHOUT_EFFECT = (
    "ipu_model_tiles",
    "max_compilation_threads",
    "max_infeed_threads",
    "on_demand_device_poll_time",
    "on_demand_device_timeout",
    "show_progress_bar",
)


@dataclass
class Flags:
    executable_cache_path: str | None = None
    use_ipu_model: bool = False


def read() -> Flags:
    flags = Flags()
    try:
        words = shlex.split(os.environ.get("TF_POPLAR_FLAGS", ""))
    except ValueError as error:
        raise ValueError(f"TF_POPLAR_FLAGS cannot be read: {error}. Check its quotes.") from None
    for word in words:
        name, _, value = word.partition("=")
        if name == "--executable_cache_path":
            flags.executable_cache_path = value or None
        elif name == "--use_ipu_model":
            flags.use_ipu_model = value.lower() not in ("false", "0")
        elif name not in [f"--{known}" for known in WITHOUT_EFFECT]:
            raise ValueError(f"{name} in TF_POPLAR_FLAGS is not simulated. Leave it out.")
    return flags
