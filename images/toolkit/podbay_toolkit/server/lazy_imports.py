"""Puts off the import of libraries that Jupyter's extensions name at their start, and seldom use."""

import importlib
import sys
from types import ModuleType
from typing import Any

SELDOM_USED = ("aiohttp", "requests")


class _Placeholder(ModuleType):
    """Imports the real module at its first use. With `LazyLoader`, a second `import` would count as one."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for it
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def install() -> None:
    sys.modules.update({name: _Placeholder(name) for name in SELDOM_USED})
