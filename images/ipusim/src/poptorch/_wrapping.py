"""The three ways to make a PoplarExecutor."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from poptorch._errors import translated
from poptorch._poplar_executor import PoplarExecutor
from poptorch._runtime import exports
from poptorch.options import Options


def trainingModel(model: nn.Module, options: Options | None = None, optimizer: Any = None) -> PoplarExecutor:
    """Wrap a model whose forward computes its loss. Each call also runs backward and the optimizer."""
    return PoplarExecutor(model, options, True, optimizer)


def inferenceModel(model: nn.Module, options: Options | None = None) -> PoplarExecutor:
    return PoplarExecutor(model, options, False)


def load(filename: str, edit_opts_fn: Callable[[Options], object] | None = None) -> PoplarExecutor:
    """Run an exported executable. `edit_opts_fn` may change the options that choose where it runs."""
    with translated():
        export = exports.read(Path(filename))
    model, options = export.model(), export.options_to_run(edit_opts_fn)
    executor = PoplarExecutor(model, options, export.optimizer is not None, export.optimizer_for(model))
    executor._load_export(export)
    return executor
