"""popc: programs run it to learn whether the SDK is enabled."""

from __future__ import annotations

import sys

import ipusim


def main() -> None:
    if sys.argv[1:] != ["--version"]:
        sys.exit("popc: the simulator cannot compile Poplar codelets. Only `popc --version` works.")
    print(f"POPLAR version {ipusim.SDK_VERSION} (simulated by ipusim {ipusim.__version__})")
