"""What wrapping does to the user's model, short of changing its class or its attributes."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

from poptorch._logging import advise

PRIMITIVES = (bool, int, float, str)

# The attributes that a model's forward assigns, such as a flag for a filled cache.
_assigned: weakref.WeakKeyDictionary[nn.Module, set[str]] = weakref.WeakKeyDictionary()
_destroyers: weakref.WeakKeyDictionary[nn.Module, Callable[[nn.Module], None]] = weakref.WeakKeyDictionary()


class ShallowCopy:
    """The SDK wraps a shallow copy: it shares the layers, and has its own numbers, strings and mode."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self.attributes = {name: one for name, one in vars(model).items() if isinstance(one, PRIMITIVES)}

    @contextlib.contextmanager
    def in_place_of_the_model(self) -> Iterator[None]:
        live, assigned = vars(self._model), _assigned.setdefault(self._model, set())
        copied = {name: one for name, one in self.attributes.items() if name in live and name not in assigned}
        later = {name: live[name] for name in copied}
        live.update(copied)
        if later.get("training") != copied.get("training"):
            self._advise_of_mode()
        try:
            yield
        finally:
            assigned.update(name for name, one in copied.items() if live.get(name) is not one)
            live.update({name: one for name, one in later.items() if name not in assigned})

    def _advise_of_mode(self) -> None:
        with_modes = (nn.modules.batchnorm._NormBase, nn.modules.dropout._DropoutNd)
        training = self._model.training
        if any(isinstance(one, with_modes) and one.training != training for one in self._model.modules()):
            mode, other = ("train", "eval") if training else ("eval", "train")
            advise(
                f"The model was wrapped in {mode} mode and is compiled so, but its layers are now in {other} "
                "mode. Call train() or eval() before wrapping, and keep that mode until the first call."
            )


def give_destroy(model: nn.Module, destroy: Callable[[nn.Module], None]) -> None:
    """Make `model.destroy()` call `destroy(model)`."""
    _destroyers[model] = destroy


class _Destroy:
    """A method of only those modules that were wrapped for training. Their copies and pickles lack it."""

    def __get__(self, model: nn.Module | None, owner: type) -> Any:
        if model is None:
            return self
        if model not in _destroyers or "destroy" in model._modules:
            raise AttributeError("destroy")  # which sends the look-up on to Module.__getattr__
        return functools.partial(_destroyers[model], model)


nn.Module.destroy = _Destroy()
