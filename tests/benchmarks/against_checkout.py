"""A warm start here, beside one in another checkout. docs/performance.md has the method."""

import argparse
from collections import defaultdict
from pathlib import Path

from tests.benchmarks.machine import in_turn, timed
from tests.benchmarks.podbay_up import podbay_up
from tests.benchmarks.report import HEADER, Row
from tests.benchmarks.starts import first_cell, warm_up


def measure(checkout, runs):
    new, restarted = defaultdict(list), defaultdict(list)
    command = [checkout.absolute() / ".venv/bin/python", "-P", "-m", "podbay"]
    with podbay_up() as ours, podbay_up(command=command) as theirs:
        sides = [ours, theirs]
        for side in sides:
            warm_up(side)
        for run in range(runs):
            for side in in_turn(sides, run):
                ours.settle()
                theirs.settle()
                workspace = side.prepare()
                for samples in (new, restarted):
                    samples[side].append(timed(first_cell, side, workspace))
                    side.stop(workspace)
    return [
        Row("API call → first cell, new workspace", "s", new[ours], new[theirs], at_most=1.1),
        Row("API call → first cell, restarted", "s", restarted[ours], restarted[theirs], at_most=1.1),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.against_checkout", description=__doc__)
    parser.add_argument("checkout", type=Path, help="one in which scripts/setup has run")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    print(HEADER.replace("The peer", "The other"), *measure(options.checkout, options.runs), sep="\n")
