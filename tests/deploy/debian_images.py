"""Images for docker-compose.yml that need no registry. Docker's layer cache keeps them, by their content."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from workspaces.agent.config import HostConfig
from workspaces.agent.images.dockerfiles import base_image
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.docker.engine import Engine

CHECKOUT = Path(__file__).resolve().parents[2]


def image_variables():
    """Build the images, and give the variables that name them."""
    with Engine().api() as api:
        debian = base_image(api, HostConfig().debian_mirror, print)
    with tempfile.TemporaryDirectory() as folder:
        context = Path(shutil.copytree(Path(__file__).with_name("images"), f"{folder}/context"))
        (context / "ca-bundle.crt").write_bytes(operator_settings.ca_bundle())
        python = _build("python", context / "python.Dockerfile", context, debian)
        podbay = _build("podbay", CHECKOUT / "deploy/Dockerfile", CHECKOUT, python)
        services = _build("services", context / "services.Dockerfile", context, python)
    return {
        "PODBAY_IMAGE": podbay,
        **{f"PODBAY_{name}_IMAGE": services for name in ("POSTGRES", "REDIS", "PROXY")},
    }


def _build(name, dockerfile, context, base):
    tag = f"localhost/podbay-test-{name}"
    arguments = [f"--build-arg={key}={value}" for key, value in operator_settings.build_variables().items()]
    command = ["docker", "build", "--network=host", "--force-rm", f"--build-arg=BASE={base}", *arguments]
    # The classic builder takes a local base as it is, where BuildKit may ask a registry about it.
    variables = {**os.environ, "DOCKER_BUILDKIT": "0"}
    subprocess.run([*command, "--tag", tag, "--file", dockerfile, context], check=True, env=variables)
    return tag
