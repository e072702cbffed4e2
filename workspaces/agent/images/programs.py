"""Programs that Podbay needs and a machine may lack."""

import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from workspaces.agent.images.environments import conda_environment
from workspaces.paths import bundled

OLDEST_VERSIONS = {"redis-server": (6, 2), "bwrap": (0, 4)}


def find_program(name: str, log: Callable[[str], None]) -> Path:
    """Find a program on PATH if it is recent enough, and otherwise fetch conda-forge's locked build, once."""
    on_path = shutil.which(name)
    if on_path and _version(on_path) >= OLDEST_VERSIONS[name]:
        return Path(on_path)
    return conda_environment(bundled("images") / "programs" / name, log) / "bin" / name


def _version(program: str) -> tuple[int, ...]:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ()
    found = re.search(r"(\d+)\.(\d+)", said)
    return tuple(map(int, found.groups())) if found else ()
