"""What every node of the Options tree does: typed values, read in snake case, and freezing."""

from __future__ import annotations

import copy
from enum import Enum
from typing import Any, TypeVar

import torch

from poptorch._errors import require
from poptorch._options.strategies import Strategy

Self = TypeVar("Self", bound="OptionNode")


class OptionNode:
    _values: dict[str, Any]
    _frozen: bool

    def __init__(self) -> None:
        self.__dict__.update(_values=self._defaults(), _frozen=False)

    def _defaults(self) -> dict[str, Any]:
        return {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy is never frozen, and one from an older pickle gets the options that it lacks."""
        self.__dict__.update(state, _values={**self._defaults(), **state["_values"]}, _frozen=False)

    def __copy__(self: Self) -> Self:
        return self._clone()

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_values"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}.") from None

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(
            f"Options cannot be assigned, as in `.{name} = ...`. Call a setter, as in deviceIterations(4)."
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._values.items())})"

    def _set(self: Self, name: str, value: Any, kind: type | tuple[type, ...] = object) -> Self:
        if self._frozen:
            raise AttributeError(
                "Can't modify frozen Options: a DataLoader or a model is using them, and would not see the "
                "change. Set every option first, or change a copy made with clone()."
            )
        kinds = kind if isinstance(kind, tuple) else (kind,)
        require(
            isinstance(value, kinds) and not (isinstance(value, bool) and int in kinds),
            f"Unexpected type {type(value).__name__} for the option {name}: expected {kinds[0].__name__}.",
        )
        self._values[name] = value
        return self

    def _set_count(self: Self, name: str, value: int, least: int = 1) -> Self:
        require(
            not isinstance(value, int) or value >= least, f"{name} must be at least {least}, not {value}."
        )
        return self._set(name, value, int)

    def _freeze(self) -> None:
        self.__dict__["_frozen"] = True
        for value in self._values.values():
            if isinstance(value, OptionNode):
                value._freeze()

    def _clone(self: Self) -> Self:
        return copy.deepcopy(self)

    def _describe(self) -> dict[str, Any]:
        return {name: _as_data(value) for name, value in self._values.items()}

    def _restore(self, data: dict[str, Any]) -> None:
        """Take values as _describe gives them, or with enumerations by name."""
        require(isinstance(data, dict), f"Expected an object of options, not {data!r}.")
        for name, value in data.items():
            require(name in self._values, f"Unknown option {name!r}. Known: {', '.join(self._values)}.")
            current = self._values[name]
            if isinstance(current, OptionNode):
                current._restore(value)
            elif isinstance(current, Enum):
                kind = type(current)
                self._set(name, kind[value.rpartition(".")[2]] if isinstance(value, str) else kind(value))
            elif isinstance(current, torch.dtype):
                self._set(name, getattr(torch, value.rpartition(".")[2]), torch.dtype)
            elif type(current) is int:
                self._set_count(name, value, least=min(current, 1))
            else:
                self._set(name, value, object if current is None else type(current))


def _as_data(value: Any) -> Any:
    if isinstance(value, (OptionNode, Strategy)):
        return value._describe()
    if isinstance(value, dict):
        return {key: _as_data(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_as_data(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return value if value is None or isinstance(value, (bool, int, float, str)) else str(value)
