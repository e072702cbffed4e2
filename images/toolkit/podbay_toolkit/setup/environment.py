"""The virtual environment that keeps a workspace's packages, on top of its image's."""

import os
import time
from pathlib import Path

from podbay_toolkit.setup.steps import Failed, Progress

CREATE_SECONDS = 60
PIP_SCRIPT = """#!/bin/sh
exec "${0%/*}/python" -m pip "$@"
"""


def prepare(venv: Path, image_python: Path, progress: Progress) -> None:
    """Make the environment, or mend it if the image was rebuilt or the workspace moved. Packages stay."""
    python, last_place = venv / "bin/python", venv / "podbay-location"
    was_at = last_place.read_text(errors="replace") if last_place.exists() else None
    if was_at == str(venv) and python.resolve() == image_python.resolve() and (venv / "pyvenv.cfg").exists():
        return
    if was_at == str(venv):
        last_place.unlink()  # it is written last, and says that the rest is there
    for link in venv.glob("bin/python*"):
        if link.is_symlink():
            link.unlink()
    command: list[str | Path] = [image_python, "-I", "-m", "venv", "--without-pip", "--system-site-packages"]
    made = progress.run([*command, venv], until=time.monotonic() + CREATE_SECONDS, environment=os.environ)
    if not made.ok:
        raise Failed(
            f"The workspace's Python environment could not be made: {made.last_words('Error: ')}. "
            "Open the workspace without IPUs, and free some disk space."
        )
    for name in ("pip", "pip3"):
        (venv / "bin" / name).write_text(PIP_SCRIPT)
        (venv / "bin" / name).chmod(0o755)
    if was_at and was_at != str(venv):
        _repoint_scripts(venv, was_at)
    last_place.write_text(str(venv))


def _repoint_scripts(venv: Path, was_at: str) -> None:
    """pip writes the path of Python into the first lines of each command that it installs."""
    old, new = os.fsencode(f"{was_at}/bin/python"), bytes(venv / "bin/python")
    for script in (venv / "bin").iterdir():
        if script.is_file() and not script.is_symlink() and script.stat().st_size < 2**20:
            text = script.read_bytes()
            if text.startswith(b"#!") and old in text:
                script.write_bytes(text.replace(old, new))
