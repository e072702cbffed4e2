"""Podbay and JupyterHub side by side, on Docker, as root. docs/performance.md has the method."""

import argparse
import os
import resource
import signal
import sys
import time

from tests.benchmarks import (
    browser,
    environments,
    fleet,
    gateway,
    kubernetes,
    lesson,
    memory,
    serving,
    ssh,
    starts,
)
from tests.benchmarks.report import HEADER
from workspaces.agent.runtimes.docker.engine import Engine

GROUPS = {
    "starts": starts.alone,
    "training": starts.training,
    "browser": browser.measure,
    "crowd": starts.crowd,
    "lesson": lesson.measure,
    "environments": environments.measure,
    "gateway": gateway.measure,
    "ssh": ssh.measure,
    "serving": serving.measure,
    "kubernetes": kubernetes.measure,
    "memory": memory.measure,
    "fleet": fleet.measure,
}
WITHOUT_DOCKER = {"gateway", "fleet"}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--runs", type=int, default=9, help="samples of each side for each row (default: 9)")
    options = parser.parse_args()
    chosen = options.groups or list(GROUPS)
    if unknown := set(chosen) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)}; choose from {', '.join(GROUPS)}")
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    if set(chosen) - WITHOUT_DOCKER:
        if os.geteuid() != 0:
            parser.error("it runs Podbay both as root and as an ordinary user, so run it as root")
        if problem := Engine().why_unusable():
            parser.error(f"Docker cannot be used: {problem}")

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as scripts/up does
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that containers are still removed
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(f"Medians, with the least and the most, on {len(os.sched_getaffinity(0))} cores.\n\n{HEADER}")
    for name in chosen:
        began = time.monotonic()
        print(*GROUPS[name](options.runs), sep="\n", flush=True)
        print(f"({name} took {time.monotonic() - began:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
