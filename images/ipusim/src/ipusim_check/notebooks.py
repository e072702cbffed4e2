"""Runs a notebook's cells in IPython, without its shell commands."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.text import SList
from traitlets.config import Config


class _Compiler(CachingCompiler):
    """Names a cell's code after the notebook and the cell, so that a finding can point there."""

    cell_name = ""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return self.cell_name


class _Shell(InteractiveShell):
    """Leaves shell commands out: they could train for hours, or delete files."""

    on_skipped: Callable[[str], None]

    def system(self, command: str) -> None:
        self.on_skipped(command)

    def getoutput(self, command: str, *args: Any, **kwargs: Any) -> SList:
        self.on_skipped(command)
        return SList()

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        if magic_name in ("script", *self.magics_manager.registry["ScriptMagics"].script_magics):
            return self.on_skipped(f"%%{magic_name} {line}".strip())
        return super().run_cell_magic(magic_name, line, cell)

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        if magic_name != "matplotlib":  # there is nowhere to draw
            return super().run_line_magic(magic_name, line, _stack_depth + 1)
        return None

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        """The report has the error."""


def run(path: Path, cells: dict[int, str], on_skipped: Callable[[str], None]) -> None:
    """Run the cells in order, in the notebook's folder as Jupyter does, and raise the first error."""
    path = path.absolute()
    os.chdir(path.parent)
    sys.argv, sys.path[0] = [""], str(path.parent)
    with tempfile.TemporaryDirectory() as profile:
        config = Config({"HistoryManager": {"enabled": False}})
        shell = _Shell.instance(config=config, ipython_dir=profile, compiler_class=_Compiler)
        shell.on_skipped = on_skipped
        for number, source in cells.items():
            shell.compile.cell_name = f"{path}, cell {number}"
            shell.run_cell(_with_line_numbers_kept(source)).raise_error()


def _with_line_numbers_kept(source: str) -> str:
    """IPython drops a cell's leading blank lines, which an editor counts. A cell magic must stay first."""
    return source if source.lstrip().startswith("%%") else re.sub(r"\A[ \t]*(?=\r?\n)", "#", source)
