"""PopTorch's errors. Callers match on their quoted type and on fragments of their text."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NoReturn

from ipusim.errors import DoesNotFitError, SimulatorError

PYTHON = "poptorch_py_error"
BACK_END = "poptorch_cpp_error"


class Error(Exception):
    def __init__(self, message: str, type: str = PYTHON, location: str = "") -> None:
        super().__init__(message, type, location)
        self.message = message
        self.type = type
        self.location = location

    def __str__(self) -> str:
        return f"'{self.type}': {self.message}" + (f"\nRaised in {self.location}" if self.location else "")


class RecoverableError(Error):
    recovery_action = "IPU_RESET"


class UnrecoverableError(Error):
    pass


for _public in (Error, RecoverableError, UnrecoverableError):
    _public.__module__ = "poptorch"


def require(condition: object, message: str) -> None:
    """Raise AssertionError as the SDK does for bad arguments, also under `python -O`."""
    if not condition:
        raise AssertionError(message)


def refuse(name: str, reason: str) -> NoReturn:
    raise Error(f"{name} is not simulated: {reason}")


@contextlib.contextmanager
def translated() -> Iterator[None]:
    """Give the core's errors PopTorch's types."""
    try:
        yield
    except DoesNotFitError as error:
        raise Error(str(error), "poplar_graph_memory_allocation_error") from None
    except SimulatorError as error:
        raise Error(str(error), BACK_END) from None
