"""Reads a script or a notebook, and runs it in this process."""

from __future__ import annotations

import importlib.util
import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

from ipusim.errors import SimulatorError

# Runs the program. Its argument is told of each shell command that is left out.
Program = Callable[[Callable[[str], None]], None]


def load(path: Path, args: list[str]) -> Program:
    if not path.is_file():
        raise SimulatorError(f"There is no file {path}. Name a Python script or a notebook.")
    if path.suffix.lower() != ".ipynb":
        return lambda on_skipped: _run_script(path, args)
    if args:
        raise SimulatorError(
            f"A notebook takes no arguments. Put the check's own options before {path.name}."
        )
    if importlib.util.find_spec("IPython") is None:
        raise SimulatorError("Checking a notebook needs IPython. Run `pip install ipython`.")
    from ipusim_check import notebooks

    cells = _code_cells(path)
    return lambda on_skipped: notebooks.run(path, cells, on_skipped)


def _run_script(path: Path, args: list[str]) -> None:
    sys.argv = [str(path), *args]
    sys.path[0] = str(path.resolve().parent)
    runpy.run_path(str(path.absolute()), run_name="__main__")


def _code_cells(path: Path) -> dict[int, str]:
    """Each code cell's source, by its place among all the cells, from 1."""
    try:
        cells = enumerate(json.loads(path.read_bytes())["cells"], start=1)
        return {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    except (ValueError, KeyError, TypeError):
        raise SimulatorError(
            f"{path} is damaged, or is not a notebook of format 4. Open it in Jupyter, and save it again."
        ) from None
