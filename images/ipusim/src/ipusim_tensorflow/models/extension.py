"""Puts the simulator into Keras. A model made outside an IPUStrategy's scope stays as it was."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from keras.engine import data_adapter
from keras.engine.training import Model

from ipusim.text import warn
from ipusim_tensorflow import scopes
from ipusim_tensorflow.models import feeding, methods, options, programs
from ipusim_tensorflow.patching import wrap
from ipusim_tensorflow.refusals import refuse


class _Method:
    """A method that only models on the IPU have."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, model: Any, kind: type | None = None) -> Callable[..., Any]:
        if model is None:
            return self._function
        if model not in options.by_model:
            raise AttributeError(
                f"This model has no {self._function.__name__}, as it runs on the CPU. "
                "Make it inside `with ipu.ipu_strategy.IPUStrategy().scope():`."
            )
        return functools.partial(self._function, model)


def _make_model(make: Callable[..., None], model: Any, *args: Any, **kwargs: Any) -> None:
    make(model, *args, **kwargs)
    if scopes.in_strategy.get():
        options.by_model[model] = options.ModelOptions(scopes.in_popdist_strategy.get())


def _make_handler(make: Callable[..., Any], **arguments: Any) -> Any:
    if arguments["model"] in options.by_model:
        return feeding.DataHandler(**arguments)
    if scopes.in_strategy.get():
        warn("This model runs on the CPU, as it was made outside the strategy's scope. Make it inside.")
    return make(**arguments)


def _make_function(mode: str, make: Callable[..., Any], model: Any, force: bool = False) -> Any:
    if model not in options.by_model:
        return make(model, force)
    if force or getattr(model, f"{mode}_function") is None:
        setattr(model, f"{mode}_function", programs.Runner(model, mode))
    return getattr(model, f"{mode}_function")


def _on_batch(run: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    if model in options.by_model:
        refuse(run.__name__)
    return run(model, *args, **kwargs)


@functools.cache
def install() -> None:
    wrap(Model, "__init__", _make_model)
    wrap(data_adapter, "get_data_handler", _make_handler)
    for mode in programs.MODES:
        wrap(Model, f"make_{mode}_function", functools.partial(_make_function, mode))
        wrap(Model, f"{mode}_on_batch", _on_batch)
    for method in methods.ALL:
        setattr(Model, method.__name__, _Method(method))
