"""Lets pip install packages of the SDK's time whose metadata it has refused since 24.1.

Lightning 1.6 to 1.8 ask for `torch>=1.9.*`, where a wildcard is allowed only after == and !=.
"""

from __future__ import annotations

import contextlib
import importlib
import re
from typing import Any

WILDCARD_BOUND = re.compile(r"([<>]=?\s*\d[\d.]*?)\.\*")


def allow_wildcard_bounds() -> None:
    with contextlib.suppress(ImportError):  # some distributions unbundle pip's libraries
        requirement = importlib.import_module("pip._vendor.packaging.requirements").Requirement
        parse = requirement.__init__

        def parse_leniently(self: Any, text: str) -> None:
            parse(self, WILDCARD_BOUND.sub(r"\1", text))

        requirement.__init__ = parse_leniently
