"""A stand-in for Graphcore's examples-utils, with only load_lib and the usage logger."""

from __future__ import annotations

import sys
from pathlib import Path

from ipusim.text import printable

__all__ = ["load_lib"]


def load_lib(filepath: str, timeout: int = 300) -> None:
    """Accept the C++ source of a custom operation or a PopART pattern, and say that it is not compiled."""
    source = Path(filepath)
    if not source.is_file():
        raise FileNotFoundError(f"There is no C++ source to load at {source}.")
    print(
        f"ipusim: {printable(source.name)} is not compiled. Its operations run as their Python equivalents, "
        "and its PopART patterns are not applied.",
        file=sys.stderr,
    )
