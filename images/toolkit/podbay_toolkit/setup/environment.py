"""The virtual environment that keeps a workspace's packages, on top of its image's or conda's.

It is laid out here as PEP 405 describes, since running `python -m venv` would double a warm start.
"""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal

from podbay_toolkit.drafts import ensure_content, replace_content

PIP_SCRIPT = """#!/bin/sh
exec "${0%/*}/python" -m pip "$@"
"""
ACTIVATE_SCRIPT = """# Every kernel and terminal has this environment active already.
export VIRTUAL_ENV={0} PATH={0}/bin:"$PATH"
"""


def reset_if_due(epoch: int, state: Path, home: Path) -> bool:
    """Remove every installed package, once for each time that this was asked for."""
    marker = state / "environment-epoch"
    if not epoch or (marker.exists() and marker.read_bytes() == b"%d" % epoch):
        return False
    for folder in [state / "environments", state / "system", *home.glob(".local/lib/python*")]:
        if folder.is_symlink():
            folder.unlink()
        elif folder.exists():
            shutil.rmtree(folder)
    marker.write_bytes(b"%d" % epoch)
    return True


def configure_kernels(venv: Path) -> None:
    """Put kernel_config.py where IPython finds it.

    The source is read, not imported, because it is for the image's Python.
    """
    content = Path(__file__).parents[1].joinpath("kernel_config.py").read_bytes()
    ensure_content(venv / "etc/ipython/ipython_kernel_config.py", content)


def link_executables(precompiled: Path, cache: Path) -> None:
    """Link the operator's compiled programs into the cache.

    The SDK looks in one folder. A link that leads nowhere is only a miss, and is replaced.
    """
    for file in precompiled.iterdir():
        with suppress(FileExistsError):
            (cache / file.name).symlink_to(file)


def site_packages(venv: Path) -> Path:
    """Give the folder of an environment's packages."""
    return venv / "lib" / library_name((venv / "bin/python").resolve()) / "site-packages"


def library_name(real_python: Path) -> str:
    """Name Python's folder in lib/, such as python3.9. A custom image's program may be called just python."""
    if re.fullmatch(r"python3\.\d+", real_python.name):
        return real_python.name
    return next(
        (each.parent.name for each in real_python.parent.parent.glob("lib*/python3.*/os.py")), "python3"
    )


def has_packages(venv: Path) -> bool:
    return any(venv.glob("lib/*/site-packages/*.*-info"))


def foundation_of(venv: Path) -> str | None:
    """Say whose Python an environment is meant to have. None means that it reads only a requirements file."""
    marker = venv / "podbay-foundation"
    return marker.read_text(errors="replace") if marker.exists() else None


def set_foundation(venv: Path, foundation: Literal["image", "conda"]) -> None:
    ensure_content(venv / "podbay-foundation", foundation.encode())


def prepare(venv: Path, base_python: Path) -> None:
    """Make the environment, or mend it if the image was rebuilt or the workspace moved. Packages stay."""
    real_python, programs = base_python.resolve(), venv / "bin"
    if not programs.exists():
        set_foundation(venv, "image")
    last_place, settings = venv / "podbay-location", venv / "pyvenv.cfg"
    was_at = last_place.read_text(errors="replace") if last_place.exists() else None
    if was_at == str(venv):
        if (programs / "python").resolve() == real_python and settings.exists():
            return
        last_place.unlink()  # it is written last, and says that the rest is there
    programs.mkdir(parents=True, exist_ok=True)
    library = library_name(real_python)
    (venv / "lib" / library / "site-packages").mkdir(parents=True, exist_ok=True)
    version = library.removeprefix("python")
    settings.write_text(
        f"home = {real_python.parent}\ninclude-system-site-packages = true\nversion = {version}\n"
    )
    for name in ("python", "python3", library):
        (programs / name).unlink(missing_ok=True)
        (programs / name).symlink_to(real_python)
    for name in ("pip", "pip3"):
        (programs / name).write_text(PIP_SCRIPT)
        (programs / name).chmod(0o755)
    (programs / "activate").write_text(ACTIVATE_SCRIPT.format(shlex.quote(str(venv))))
    if was_at and was_at != str(venv):
        _repoint_scripts(venv, was_at)
    last_place.write_text(str(venv))


def _repoint_scripts(venv: Path, was_at: str) -> None:
    """Mend the commands of an environment that has moved. pip writes the path of Python into each."""
    old, new = os.fsencode(f"{was_at}/bin/python"), bytes(venv / "bin/python")
    for script in (venv / "bin").iterdir():
        if script.is_file() and not script.is_symlink() and script.stat().st_size < 2**20:
            text = script.read_bytes()
            if text.startswith(b"#!") and old in text:
                replace_content(script, text.replace(old, new))
