"""The arguments that a model was compiled for, and the check of each later call against them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from poptorch._arguments.structures import Layout, layout_of, tensors_in, type_name
from poptorch._errors import Error
from poptorch._logging import advise

NO_RECOMPILATION = (
    "A compiled model accepts only what it was compiled for. To run other inputs, make a new wrapper, "
    "or call destroy() on this one."
)
SHORT_BATCH = (
    "If this is an epoch's short last batch, pass drop_last=True to the DataLoader, or pad the batch. "
    "With Optimum, set dataloader_drop_last=True or pad_on_batch_axis=True."
)
FIXED_DATA = (
    "Only tensors can change between calls: convert an array with torch.from_numpy, and pass tensors in a "
    "tuple, list or dict, or register their class with poptorch.registerCustomArgParser. "
)


class Signature:
    """`parameters` holds the name, kind and default of each; `compiled` the layouts of those passed."""

    def __init__(self, parameters: list[list[Any]], compiled: dict[str, Layout]) -> None:
        self.parameters = parameters
        self.compiled = compiled
        self._defaults = {name: default for name, _, default in parameters if default}
        self._python = inspect.Signature(
            [
                inspect.Parameter(
                    name, getattr(inspect.Parameter, kind), default=default or inspect.Parameter.empty
                )
                for name, kind, default in parameters
            ]
        )

    @classmethod
    def of(cls, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Signature:
        parameters = [
            [name, one.kind.name, None if one.default is one.empty else layout_of(one.default)]
            for name, one in inspect.signature(forward).parameters.items()
        ]
        signature = cls(parameters, {})
        signature.compiled = {name: layout_of(value) for name, value in signature.bind(args, kwargs).items()}
        return signature

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, with *args and **kwargs spread out."""
        try:
            bound = self._python.bind(*args, **kwargs).arguments
        except TypeError as error:
            names = ", ".join(self._python.parameters)
            raise Error(f"The arguments do not match forward({names}): {error}.") from None
        named = {}
        for name, value in bound.items():
            kind = self._python.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                named.update({f"{name}[{index}]": item for index, item in enumerate(value)})
            elif kind is inspect.Parameter.VAR_KEYWORD:
                named.update(value)
            else:
                named[name] = value
        return named

    def check(self, named: dict[str, Any], batch_rule: str) -> None:
        for name in {**self.compiled, **named}:
            expected = self.compiled.get(name) or self._defaults.get(name)
            actual = layout_of(named[name]) if name in named else self._defaults.get(name)
            if expected is None or actual is None:
                raise _mismatch("Keys", "the arguments", list(self.compiled), list(named))
            if expected != actual:
                _compare(name, expected, actual, batch_rule)
            if name not in self.compiled and tensors_in(named[name]):
                raise _mismatch("Value", name, "its default", "a tensor")

    def tensors(self, named: dict[str, Any]) -> list[torch.Tensor]:
        """The tensors of checked arguments, in the order of the graph's inputs."""
        return [
            tensor for name, layout in self.compiled.items() for tensor in _in_order(layout, named.get(name))
        ]


def _in_order(layout: Layout, value: Any) -> Iterator[torch.Tensor]:
    if "custom" in layout or "items" not in layout or value is None:
        yield from tensors_in(value)
        return
    if isinstance(value, Mapping):
        by_key = dict(zip(layout_of(value)["keys"], value.values()))
        value = [by_key[key] for key in layout["keys"]]
    for item, child in zip(layout["items"], value):
        yield from _in_order(item, child)


def _compare(name: str, expected: Layout, actual: Layout, batch_rule: str) -> None:
    if expected["type"] != actual["type"]:
        raise _mismatch("Type", name, type_name(expected), type_name(actual))
    if "shape" in expected:
        if expected["dtype"] != actual["dtype"]:
            raise _mismatch("Data type", name, expected["dtype"], actual["dtype"])
        wanted, given = expected["shape"], actual["shape"]
        if wanted != given:
            hint = f"{batch_rule} " if wanted[:1] != given[:1] else ""
            hint += f"{SHORT_BATCH} " if given[:1] < wanted[:1] else ""
            raise _mismatch("Shape", name, torch.Size(wanted), torch.Size(given), hint)
    elif "keys" in expected:
        if set(expected["keys"]) != set(actual["keys"]):
            raise _mismatch("Keys", name, expected["keys"], actual["keys"])
        by_key = dict(zip(actual["keys"], actual["items"]))
        for key, item in zip(expected["keys"], expected["items"]):
            _compare(f"{name}[{key!r}]", item, by_key[key], batch_rule)
    elif "items" in expected:
        if len(expected["items"]) != len(actual["items"]):
            raise _mismatch("Length", name, len(expected["items"]), len(actual["items"]))
        for index, (item, other) in enumerate(zip(expected["items"], actual["items"])):
            _compare(f"{name}[{index}]", item, other, batch_rule)
    elif "arrays" in expected and expected["arrays"] != actual.get("arrays"):
        raise _mismatch("Value", name, f"the first call's {type_name(expected)}", "other data", FIXED_DATA)
    elif _text(expected) != _text(actual):
        hint = "Only tensors can change between calls. "
        raise _mismatch("Value", name, _text(expected), _text(actual), hint)
    elif expected.get("fields") not in (None, actual.get("fields")):
        # Not an error, because forward may never read the attribute that changed.
        expected["fields"] = None
        advise(f"The attributes of {name} have changed, but the model keeps those that it was compiled with.")


def _text(layout: Layout) -> str:
    return layout["repr"] if "repr" in layout else repr(layout["value"])


def _mismatch(what: str, name: str, expected: object, actual: object, hint: str = "") -> Error:
    return Error(
        f"{what} mismatch for {name}: expected {expected} but got {actual}. {hint}{NO_RECOMPILATION}"
    )
