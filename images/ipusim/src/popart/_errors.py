"""PopART's errors."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any, NoReturn

from ipusim.errors import DoesNotFitError, SimulatorError


class popart_exception(Exception):
    __module__ = "popart"


class OutOfMemoryException(popart_exception):
    __module__ = "popart"


def refuse(name: str, remedy: str) -> NoReturn:
    raise popart_exception(f"{name} is not simulated. {remedy}")


class Partial:
    """A class of which only some of the SDK's methods are simulated."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__}.{name} is not simulated. Leave it out.")


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except DoesNotFitError as error:
        raise OutOfMemoryException(str(error)) from None
    except SimulatorError as error:
        raise popart_exception(str(error)) from None


def needed(package: str) -> Any:
    """Imported late, because PopTorch programs import popart for its enums alone."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError:
        raise ImportError(
            f"popart needs {package}. Choose the `pytorch` image, or run `pip install onnx onnxruntime`."
        ) from None
