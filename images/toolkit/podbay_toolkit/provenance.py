"""Describes the files and the packages that a job begins with."""

import re
import subprocess
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.setup.environment import site_packages

MAX_PACKAGES = 2000
GIT_SECONDS = 20


def describe() -> control.Facts:
    """Give what the agent reads as a `Provenance`."""
    commit = _git("rev-parse", "--verify", "--quiet", "HEAD") if _is_repository() else ""
    changes = _git("status", "--porcelain", "--", ".", ":!*.ipynb_checkpoints*") if commit else ""
    return {"commit": commit, "has_changes": bool(changes), "packages": _packages()}


def _is_repository() -> bool:
    return (control.path("notebooks") / ".git").exists()


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(control.path("notebooks")), *arguments]
    try:
        return (
            subprocess.run(command, capture_output=True, timeout=GIT_SECONDS)
            .stdout.decode(errors="replace")
            .strip()
        )
    except subprocess.TimeoutExpired:
        return ""


def _packages() -> list[str]:
    """List them by their folders' names, since reading their metadata would slow every job's start."""
    venv = control.path("venv")
    below = control.sandbox()["custom_site_packages"] or []
    python_prefix = (venv / "bin/python").resolve().parent.parent
    versions = {}
    for folder in (
        *map(Path, below),
        *python_prefix.glob("lib/python3.*/site-packages"),
        site_packages(venv),
    ):
        for info in folder.glob("*-*.*-info"):
            name, version = info.stem.split("-")[:2]
            versions[re.sub(r"[_.]+", "-", name).lower()] = version
    return [f"{name}=={version}"[:100] for name, version in sorted(versions.items())][:MAX_PACKAGES]
