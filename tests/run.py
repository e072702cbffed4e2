"""Run both suites: Podbay's own on this Python, and the simulator's on the `pytorch` image's."""

import hashlib
import logging
import subprocess
import sys
from pathlib import Path

from workspaces.host.config import HostConfig
from workspaces.host.main import image_python

SIMULATOR = Path("tests/ipusim")
NO_TESTS = 5  # pytest's status when nothing was selected


def main(arguments):
    logging.basicConfig(level=logging.WARNING)
    tier = [] if "--full" in arguments else ["-m", "not full"]
    arguments = [each for each in arguments if each != "--full"]
    paths = [each for each in arguments if not each.startswith("-") and each.split("/")[0] == "tests"]
    options = [each for each in arguments if each not in paths]
    theirs = [each for each in paths if each.startswith(str(SIMULATOR))]
    ours = [each for each in paths if each not in theirs]

    statuses = []
    if theirs or not paths:
        statuses.append(pytest(simulator_python(), *tier, *options, *(theirs or [SIMULATOR])))
    if ours or not paths:
        # Much of a test's time is spent waiting for a sandbox, so two files run at once.
        side_by_side = [] if paths else ["--numprocesses=2", "--dist=loadfile"]
        statuses.append(pytest(sys.executable, *tier, *side_by_side, *options, *ours))
    ran = [status for status in statuses if status != NO_TESTS]
    return max(map(abs, ran), default=NO_TESTS)


def pytest(python, *arguments):
    return subprocess.run([python, "-m", "pytest", *arguments]).returncode


def simulator_python():
    print("Preparing the pytorch image for the simulator's tests.", flush=True)
    image, lock = image_python(HostConfig(), "pytorch"), SIMULATOR / "requirements.txt"
    folder = Path(sys.prefix) / "simulator"
    stamp, wanted = folder / "installed", hashlib.sha256(bytes(image) + lock.read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run(
            [image, "-m", "venv", "--clear", "--system-site-packages", "--without-pip", folder], check=True
        )
        install = ["-m", "pip", "install", "--quiet", "--require-hashes", "--no-deps", "-r", lock]
        subprocess.run([folder / "bin/python", *install], check=True)
        stamp.write_text(wanted)
    return folder / "bin/python"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
