"""Run the suites: Podbay's own on this Python, and the simulator's on its images'."""

import hashlib
import logging
import subprocess
import sys
from pathlib import Path

from workspaces.agent.background import in_background
from workspaces.agent.config import HostConfig
from workspaces.agent.images.dockerfiles import sdk_image
from workspaces.agent.main import image_python
from workspaces.agent.runtimes.docker.engine import Engine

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

    if not arguments:
        # On a new machine this takes minutes, which the first tests need not wait for.
        in_background(build_docker_image)

    statuses = []
    if pytorch or not paths:
        statuses.append(pytest(simulator_python("pytorch"), *tier, *options, *(pytorch or [SIMULATOR])))
    if tensorflow:
        statuses.append(pytest(simulator_python("tensorflow"), *options, *tensorflow))
    if ours or not paths:
        # Much of a test's time is spent waiting for a sandbox, so two files run at once.
        side_by_side = [] if paths else ["--numprocesses=2", "--dist=loadfile"]
        statuses.append(pytest(sys.executable, *tier, *side_by_side, *options, *ours))
    ran = [status for status in statuses if status != NO_TESTS]
    return max(map(abs, ran), default=NO_TESTS)


def pytest(python, *arguments):
    return subprocess.run([python, "-m", "pytest", *arguments]).returncode


def build_docker_image():
    """A test that needs the image waits for this build. If it failed, that test builds again and says why."""
    with Engine().api() as api:
        sdk_image(api, "pytorch", HostConfig().debian_mirror, lambda line: None)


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
