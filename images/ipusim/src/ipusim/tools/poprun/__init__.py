"""poprun: splits the partition between several processes of one program, on one host or several."""

from __future__ import annotations

import sys

from ipusim.tools import command
from ipusim.tools.poprun import arguments, launcher, processes


@command
def main() -> None:
    launch = arguments.parse(sys.argv[1:])
    processes.exit_on_signals()
    sys.exit(launcher.run_on_workers(launch) if launch.hosts else launcher.run_here(launch))
