"""Run the suites: Podbay's own on this Python, and the simulator's on its images'."""

import hashlib
import logging
import subprocess
import sys
from pathlib import Path

from workspaces.agent.background import in_background
from workspaces.agent.config import HostConfig
from workspaces.agent.main import image_python

SIMULATOR = "tests/ipusim"
TENSORFLOW = f"{SIMULATOR}/tf"
NO_TESTS = 5  # pytest's status when nothing was selected


def main(arguments):
    logging.basicConfig(level=logging.WARNING)
    full = "--full" in arguments
    tier = [] if full else ["-m", "not full"]
    arguments = [each for each in arguments if each != "--full"]
    paths = [each for each in arguments if not each.startswith("-") and each.split("/")[0] == "tests"]
    options = [each for each in arguments if each not in paths]
    tensorflow = [each for each in paths if each.startswith(TENSORFLOW)]
    pytorch = [each for each in paths if each.startswith(SIMULATOR) and each not in tensorflow]
    ours = [each for each in paths if not each.startswith(SIMULATOR)]
    # TensorFlow's tests need an image of their own, so they all belong to the full tier.
    if full and (not paths or SIMULATOR in (each.rstrip("/") for each in paths)):
        tensorflow = [TENSORFLOW]

    on_cluster = None
    if not paths:
        # On a new machine its images take minutes, which the other tests need not wait for.
        its_marks = "cluster" if full else "cluster and not full"
        its_limit = "--timeout=2400"  # the first test waits for those images, on cores that are busy
        on_cluster = in_background(lambda: quiet_pytest(sys.executable, "-m", its_marks, its_limit, *options))

    statuses = []
    if pytorch or not paths:
        statuses.append(pytest(simulator_python("pytorch"), *tier, *options, *(pytorch or [SIMULATOR])))
    if tensorflow:
        statuses.append(pytest(simulator_python("tensorflow"), *options, *tensorflow))
    if ours or not paths:
        # Much of a test's time is spent waiting for a sandbox, so two files run at once.
        marks = "not cluster" if full else "not cluster and not full"
        selection = tier if paths else ["-m", marks, "--numprocesses=2", "--dist=loadfile"]
        statuses.append(pytest(sys.executable, *selection, *options, *ours))
    if on_cluster:
        print("The tests on Kubernetes:", flush=True)
        print((done := on_cluster.result()).stdout)
        statuses.append(done.returncode)
    ran = [status for status in statuses if status != NO_TESTS]
    return max(map(abs, ran), default=NO_TESTS)


def pytest(python, *arguments):
    return subprocess.run([python, "-m", "pytest", *arguments]).returncode


def quiet_pytest(python, *arguments):
    command = [python, "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def simulator_python(name):
    print(f"Preparing the {name} image for the simulator's tests.", flush=True)
    image, lock = image_python(HostConfig(), name), Path(SIMULATOR, "requirements.txt")
    folder = Path(sys.prefix) / f"simulator-{name}"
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
