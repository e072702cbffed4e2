"""Distribution metadata for the SDK's packages, which libraries read to learn its version."""

from __future__ import annotations

import importlib.metadata
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ipusim import SDK_VERSION


def metadata(name: str, version: str = SDK_VERSION) -> str:
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: Simulated by ipusim\n"


class _Announced(importlib.metadata.Distribution):
    """A distribution, and the finder that offers it."""

    def __init__(self, package: str) -> None:
        self._package = package

    def read_text(self, filename: str) -> str | None:
        return metadata(self._package) if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parents[2] / path

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        if getattr(context, "name", None) == self._package:
            yield self


def announce(package: str) -> None:
    """Outside an image only `ipusim` is installed by name, so answer for the packages that it holds."""
    sys.meta_path.append(_Announced(package))
