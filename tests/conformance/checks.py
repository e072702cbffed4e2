"""How a program is described, and the checks of what it prints."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

# A check reads a program's output, and returns what it found or raises Mismatch.
Check = Callable[[str], str]


class Mismatch(Exception):
    pass


@dataclass(frozen=True)
class Program:
    folder: str
    command: str
    checks: tuple[Check, ...]
    # How many images of each kind its data set is cut down to.
    train: int = 0
    test: int = 0
    writes: tuple[str, ...] = ()
    # Why the program cannot pass. The command and checks then confirm how far it gets.
    cannot_pass: str = ""
    exit_status: int = 0
    image: str = "pytorch"
    ipus: int = 4
    # A folder inside its own, without which a checkout's copy is left out.
    needs: str = ""


def number(label: str, above: float, below: float = math.inf) -> Check:
    def check(output: str) -> str:
        found = re.findall(rf"{re.escape(label)}\s*(-?[\d.]+|nan|inf)", output)
        if not found or not above < float(found[-1]) < below:
            raise Mismatch(f"expected {label} between {above} and {below}, and found {found[-1:]}")
        return f"{label} {float(found[-1]):.4g}"

    return check


def prints(pattern: str) -> Check:
    def check(output: str) -> str:
        if not re.search(pattern, output, re.DOTALL):
            raise Mismatch(f"expected output that matches {pattern}")
        return ""

    return check


def falls(label: str, to: float) -> Check:
    """The last number after a label must be at most the share `to` of the first."""

    def check(output: str) -> str:
        found = [float(one) for one in re.findall(rf"{label}(\d[\d.]*(?:e-\d+)?|nan|inf)", output)]
        if len(found) < 2 or not found[-1] <= to * found[0]:
            raise Mismatch(f"expected {label} to fall to {to:.0%}, and found {found[:1]} to {found[-1:]}")
        return f"loss {found[0]:.3g} to {found[-1]:.3g}"

    return check


WITH_DATA = "python ../with_data.py"
