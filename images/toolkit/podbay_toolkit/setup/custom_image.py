"""Gives a workspace what Podbay's own images have, and one from a registry may lack."""

import time
import tomllib
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.setup.environment import site_packages
from podbay_toolkit.setup.steps import Progress

INSTALL_SECONDS = 300
PROGRAM = """#!/bin/sh
exec "${{0%/*}}/python" -c 'import sys, {0}; sys.argv[0] = "{2}"; sys.exit({0}.{1}())' "$@"
"""
MISSING = "import importlib.util as u; print(*(n for n in ('pip', 'ipykernel') if not u.find_spec(n)))"


def complete(venv: Path, progress: Progress, *, needs_kernel: bool) -> None:
    """Add the simulator to an environment, and pip and ipykernel if the image lacks them."""
    _add_simulator(venv)
    python, until = venv / "bin/python", time.monotonic() + INSTALL_SECONDS
    missing = progress.run([python, "-I", "-c", MISSING], until=until, quiet=True).output.split()
    if "pip" in missing:
        progress.run([python, "-I", "-m", "ensurepip"], until=until)
    if "ipykernel" in missing and needs_kernel:
        progress.log("Installing ipykernel, which the image lacks")
        install = ["-m", "pip", "install", "--no-input", "--progress-bar=off", "ipykernel"]
        if not (outcome := progress.run([python, "-I", *install], until=until)).ok:
            progress.warn(
                f"The image has no ipykernel, and pip could not install it: {outcome.last_line('ERROR: ')}. "
                "No notebook can run until `pip install ipykernel` works in a terminal."
            )


def _add_simulator(venv: Path) -> None:
    """Put the image's own packages on the path, and then the simulator.

    The image's may be in a virtual environment, which ours would not see.
    """
    simulator = control.control_dir() / "ipusim"
    folders = [*(control.sandbox()["custom_site_packages"] or []), str(simulator / "src")]
    lines = (f"import site; site.addsitedir({folder!r})\n" for folder in folders)
    (site_packages(venv) / "podbay-image.pth").write_text("".join(lines))
    project = tomllib.loads((simulator / "pyproject.toml").read_text())["project"]
    for name, entry in project["scripts"].items():
        (venv / "bin" / name).write_text(PROGRAM.format(*entry.split(":"), name))
        (venv / "bin" / name).chmod(0o755)
