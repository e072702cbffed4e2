"""A kernel whose imports are done ahead of time. It runs on the image's Python, before there is a workspace.

It waits for the server to hand it a launch on standard input. If the workspace has anything that would have
made those imports go otherwise, it replaces itself with an ordinary kernel.
"""

# ruff: noqa: E402
from __future__ import annotations

import sys

import enter

del sys.path[0], sys.modules["enter"]  # the toolkit's modules are not for a kernel to see

import gc
import importlib
import json
import os
import runpy
import shutil
import site
from typing import Any

del sys.modules["gc"]  # a fresh kernel has it only if one of its own modules asks

AHEAD = ("ipykernel.kernelapp", "ipykernel.debugger")
# Read by Python or by C libraries as they start, where no watch can be kept.
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_", "GLIBC_", "OPENSSL_", "HOME")
OWN_PTH = "_podbay_pip_journal.pth"  # it acts only in pip


class Watch:
    """Notes each module that is looked for, found or not, and each variable that is read."""

    def __init__(self) -> None:
        self.modules = {"sitecustomize", "usercustomize", "ipykernel_launcher"}
        self.variables: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Note a module, and leave it to the other finders."""
        self.modules.add(name.partition(".")[0])

    def import_ahead(self) -> None:
        """Import a kernel's modules, and note what they depend on."""
        environ_class: Any = type(os.environ)
        read = environ_class.__getitem__

        def noting(environ: object, name: str) -> str:
            self.variables.add(name)
            return read(environ, name)

        environ_class.__getitem__ = noting
        sys.meta_path.insert(0, self)
        gc.disable()  # imports make much to look through, and little to collect
        try:
            for module in AHEAD:
                importlib.import_module(module)
        finally:
            gc.freeze()
            gc.enable()
            sys.meta_path.remove(self)
            environ_class.__getitem__ = read
        self.modules |= {name.partition(".")[0] for name in sys.modules}

    def would_differ(self, venv: str, changed: set[str]) -> bool:
        """Say whether the workspace or the `changed` variables would have altered those imports."""
        if any(name in self.variables or name.startswith(READ_AT_START) for name in changed):
            return True
        with open(f"{venv}/pyvenv.cfg") as settings:
            if "include-system-site-packages = true" not in settings.read():
                return True
        installed = os.listdir("{}/lib/python{}.{}/site-packages".format(venv, *sys.version_info))
        importable = [*installed, *(name for name in os.listdir() if _is_module(name))]
        return (
            os.path.exists(site.getusersitepackages())
            or any(name.endswith(".pth") and name != OWN_PTH for name in installed)
            or any(name.partition(".")[0] in self.modules for name in importable)
        )


def _is_module(name: str) -> bool:
    return name.endswith((".py", ".so")) or os.path.exists(f"{name}/__init__.py")


def activate(command: list[str]) -> None:
    """Do what starting the virtual environment's Python would have done."""
    image_packages = site.getsitepackages()[0]
    site.venv(None)  # type: ignore[attr-defined]
    sys.path.insert(sys.path.index(image_packages), sys.path.pop())
    sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    sys.argv = command[2:]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = command


def main() -> None:
    """Import, wait for a launch, and become that kernel."""
    at_start, venv = dict(os.environ), os.environ["VIRTUAL_ENV"]
    image_python = os.path.realpath(sys.executable)
    # Modules note these as they are imported.
    sys.executable, sys.prefix, sys.exec_prefix = f"{venv}/bin/python", venv, venv
    watch = Watch()
    watch.import_ahead()

    launch = json.loads(sys.stdin.buffer.read() or "null")
    if launch is None:  # the server has gone
        os._exit(0)
    os.chdir(launch["cwd"])
    command, variables = launch["command"], enter.enter_session(launch["variables"])
    changed = {name for name in {*at_start, *variables} if at_start.get(name) != variables.get(name)}
    try:
        usable = (
            shutil.which(command[0], path=variables["PATH"]) == sys.executable
            and os.path.realpath(sys.executable) == image_python
            and not watch.would_differ(venv, changed)
        )
    except OSError:
        usable = False
    if not usable:
        enter.execute(command, variables)
    for name in changed:
        if name in variables:
            os.environ[name] = variables[name]
        else:
            del os.environ[name]
    activate(command)
    runpy.run_module("ipykernel_launcher", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
