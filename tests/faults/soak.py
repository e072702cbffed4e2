"""A long, seeded run of faults: python -m tests.faults.soak [--faults 200] [--seed 1] [--fleets 1]

It prints a line for each fault, then the violations and the measured times. It exits with 1 on a violation.
"""

import argparse
import itertools
import math
import os
import re
import signal
import statistics
import sys
import threading
import time
import traceback
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.faults.faults import DEADLINES, IN_ANY_STATE, PAIRS, run_away
from tests.faults.fleet import running_fleet
from tests.faults.interruptions import INTERRUPTIONS
from tests.faults.stage import Stage

FAULTS = {**IN_ANY_STATE, **PAIRS, **DEADLINES, "runaway-cell": run_away}
LIFE = ["starting", "running", "queued", "stopping"]
PAIRS_IN_EACH_STATE = 3
TIMED = {
    "deadline-without-control-plane": "Past the deadline, control plane down",
    "deadline-without-agent-either": "Past the deadline, agent down too",
    "remove-container": "To notice a removed container",
}


def plan(count, random):
    """Rounds that each hold every single fault in every state, every interruption, and some of the pairs.

    A round walks through a session's life again and again, so one sandbox meets four faults.
    """
    pairs = itertools.cycle(random.sample(list(PAIRS), len(PAIRS)))

    def faults_for_one_state():
        names = [*IN_ANY_STATE, *itertools.islice(pairs, PAIRS_IN_EACH_STATE)]
        return random.sample(names, len(names))

    def rounds():
        while True:
            yield from ((name, "running") for name in [*DEADLINES, "runaway-cell"])
            for names in zip(*[faults_for_one_state() for _ in LIFE], strict=True):
                yield from zip(names, LIFE, strict=True)
            yield from random.sample(list(INTERRUPTIONS), len(INTERRUPTIONS))

    return list(itertools.islice(rounds(), count))


def inflict(stage, name, state):
    fault = INTERRUPTIONS.get((name, state)) or FAULTS[name]
    return fault(stage, state)


class Soak:
    def __init__(self, count, seed, only):
        numbered = enumerate(plan(count, Random(seed)), 1)
        self.seed, self.faults = seed, [each for each in numbered if re.search(only, " while ".join(each[1]))]
        self.interrupted = threading.Event()
        self.met, self.violations, self.loads, self.times = [], [], [], defaultdict(list)

    def run(self, fleets):
        """Each fleet takes a stretch of the plan."""
        share = math.ceil(len(self.faults) / fleets)
        with ThreadPoolExecutor(fleets) as pool:
            list(pool.map(self._run_stretch, range(0, len(self.faults), share), itertools.repeat(share)))

    def _run_stretch(self, first, count):
        left, random = deque(self.faults[first : first + count]), Random(self.seed + first)
        while left and not self.interrupted.is_set():
            with running_fleet() as fleet:  # a new one after a violation, so that it is counted once
                stage = Stage(fleet, random)
                while left and not self.interrupted.is_set() and self._survives(stage, *left.popleft()):
                    pass

    def _survives(self, stage, number, fault):
        name, state = fault
        title, began = f"{number:3} {name} while {state}", time.monotonic()
        try:
            outcome = inflict(stage, name, state)
        except Exception as error:
            self.violations.append(f"{title}: {error!r}")
            print(f"{title}: VIOLATION\n{traceback.format_exc()}{stage.fleet.logs()}", flush=True)
            return False
        self.met.append(outcome.met)
        self.loads.append(os.getloadavg()[0])
        if outcome.seconds is not None:
            self.times[name].append(outcome.seconds)
        measured = "" if outcome.seconds is None else f", measured {outcome.seconds:.2f} s"
        print(f"{title}: well after {time.monotonic() - began:.1f} s{measured}", flush=True)
        return True

    def report(self):
        done = len(self.met) + len(self.violations)
        print(f"\n{done} faults, {len(self.violations)} violations", *self.violations, sep="\n")
        print("States met:", ", ".join(f"{count} {state}" for state, count in Counter(self.met).items()))
        if self.loads:
            print(f"Mean load average: {statistics.mean(self.loads):.1f}, on {os.cpu_count()} cores")
        print("\n| Time | Samples | Median | Worst |\n|---|---|---|---|")
        for name, title in TIMED.items():
            if times := self.times[name]:
                print(f"| {title} | {len(times)} | {statistics.median(times):.1f} s | {max(times):.1f} s |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--fleets", type=int, default=1, help="how many fleets share the faults, side by side"
    )
    parser.add_argument(
        "--only", default="", help="of those faults, run only the ones that match this pattern"
    )
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("it must run as root, to mount the small disk that it fills")
    soak = Soak(arguments.faults, arguments.seed, arguments.only)
    if not soak.faults:
        parser.error("no fault matches --only")
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: soak.interrupted.set())
    try:
        soak.run(arguments.fleets)
    finally:
        soak.report()
    return 0 if len(soak.met) == len(soak.faults) else 1


if __name__ == "__main__":
    sys.exit(main())
