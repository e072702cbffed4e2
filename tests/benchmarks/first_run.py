"""`scripts/up` with empty caches, beside another commit's. docs/performance.md has the method."""

import argparse
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.agent.control_plane import eventually
from tests.agent.harness import CHECKOUT, engine
from tests.benchmarks.machine import in_turn, running, wait_until_quiet
from tests.benchmarks.podbay_up import follow
from tests.benchmarks.report import HEADER, Row
from tests.support.installation import Client, Installation, SessionJupyter
from workspaces.filesystem import remove_tree

ASIDE = "set-aside-"


def _tags(prefix):
    tags = (tag for image in engine().images() for tag in image["RepoTags"] or ())
    return [tag for tag in tags if tag.startswith(prefix)]


def _retag(old, new):
    engine().tag(old, *new.split(":"))
    engine().remove_image(old)


@contextmanager
def without_images():
    """Renames Podbay's images while the block runs. Debian's is then made anew, so no layer is cached."""
    for tag in _tags("podbay/"):
        _retag(tag, ASIDE + tag)
    try:
        yield
    finally:
        for tag in _tags("podbay/"):
            engine().remove_image(tag)
        for tag in _tags(ASIDE):
            _retag(tag, tag.removeprefix(ASIDE))


def first_run(commit, *, console_only):
    """The seconds until the sign-in link is printed, and until a cell has imported poptorch."""
    podbay = Installation("docker")
    clone, log = podbay.root / "clone", podbay.root / "up.log"
    subprocess.run(["git", "clone", "-q", "--no-checkout", CHECKOUT, clone], check=True)
    subprocess.run(["git", "-C", clone, "checkout", "-q", commit], check=True)
    variables = {name: value for name, value in podbay.variables.items() if not name.startswith("PODBAY_")}
    variables |= {"PODBAY_CACHE_DIR": podbay.root / "cache", "PIP_CACHE_DIR": podbay.root / "pip"}
    command = [clone / "scripts/up", "--data-dir", podbay.data, "--port", str(podbay.port)]
    try:
        with without_images(), log.open("w") as output:
            wait_until_quiet()
            began = time.monotonic()
            with running(command, env=variables, stdout=output, stderr=output):
                eventually(lambda: "/accounts/link/" in podbay.output, podbay.logs, seconds=1800)
                to_console = time.monotonic() - began
                if console_only:
                    return to_console, None
                api = podbay.api = Client(podbay.url, (podbay.data / "admin-token").read_text().strip())
                session = follow(podbay, api.create(machine_type="IPUx1")["session"], "running")
                jupyter = SessionJupyter(session["url"], api.token)
                assert jupyter.run("import poptorch; print(6 * 7)") == "42"
                return to_console, time.monotonic() - began
    finally:
        remove_tree(podbay.root)


def measure(other, runs, *, console_only):
    console = Row("First `scripts/up` → the console", "s", limit=45)
    cell = Row("First `scripts/up` → a cell that imports `poptorch`", "s", at_most=0.5)
    sides = [("HEAD", console.ours, cell.ours), (other, console.peers, cell.peers)]
    for run in range(runs):
        for commit, *samples in in_turn(sides[:1] if console_only else sides, run):
            times = first_run(commit, console_only=console_only)
            print(commit, *times, file=sys.stderr, flush=True)
            for each, seconds in zip(samples, times, strict=True):
                each.append(seconds)
    return [console] if console_only else [console, cell]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.first_run", description=__doc__)
    parser.add_argument("--against", default="f15bd26", help="a commit; by default release 0.1.0")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--console-only", action="store_true", help="skip the builds, and the other commit")
    options = parser.parse_args()
    rows = measure(options.against, options.runs, console_only=options.console_only)
    print(HEADER.replace("The peer", "The other"), *rows, sep="\n")
