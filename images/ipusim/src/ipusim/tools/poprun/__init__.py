"""poprun: splits the partition between several processes of one program."""

from __future__ import annotations

import sys

from ipusim.tools import command
from ipusim.tools.poprun import arguments, processes


@command
def main() -> None:
    sys.exit(processes.run(arguments.parse(sys.argv[1:])))
