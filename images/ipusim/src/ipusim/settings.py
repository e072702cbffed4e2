"""The simulator's environment variables, read when used so that a notebook can change them."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

from ipusim.errors import SimulatorError

PARTITION_SIZES = (0, 1, 2, 4, 8, 16, 32, 64)


def ipu_count() -> int:
    text = os.environ.get("IPUSIM_IPUS", "").strip() or "16"
    if text not in map(str, PARTITION_SIZES):
        sizes = ", ".join(map(str, PARTITION_SIZES))
        raise SimulatorError(f"IPUSIM_IPUS is {text!r}. Set it to one of {sizes}.")
    return int(text)


def partition_name() -> str:
    return os.environ.get("IPUOF_VIPU_API_PARTITION_ID") or "local"


def state_dir() -> Path:
    """The folder of device locks. Processes that share it share one partition."""
    chosen = os.environ.get("IPUSIM_STATE_DIR")
    folder = Path(chosen or Path(tempfile.gettempdir(), f"ipusim-{os.getuid()}"))
    remedy = "Set IPUSIM_STATE_DIR to a folder that you can write."
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SimulatorError(f"Cannot keep device locks in {folder}: {error.strerror}. {remedy}") from None
    # gc-reset signals the PIDs recorded here, so a folder planted in the shared /tmp is not trusted.
    if not chosen and folder.lstat().st_uid != os.getuid():
        raise SimulatorError(f"{folder} belongs to another user. {remedy}")
    return folder


def deadline() -> float | None:
    """When the session ends, in Unix seconds, or None if that is not known."""
    try:
        return float(Path(os.environ["IPUSIM_DEADLINE_FILE"]).read_text())
    except (KeyError, OSError, ValueError):
        return None


def enabled(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def disabled(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("0", "false", "no", "off")


def engine_options() -> dict[str, object]:
    try:
        options = json.loads(os.environ.get("POPLAR_ENGINE_OPTIONS") or "{}")
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise SimulatorError(
            'POPLAR_ENGINE_OPTIONS must be a JSON object, such as {"debug.allowOutOfMemory": "true"}.'
        )
    return options
