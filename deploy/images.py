"""Build the images that the Helm chart needs, and print the values that name them."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import yaml

from workspaces.agent.config import HostConfig
from workspaces.agent.images.cache import version_of
from workspaces.agent.images.environments import image_names, toolkit_folder
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.images import DockerImageStore
from workspaces.errors import ExplainedError

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHON_IMAGE = "python:3.12-slim-bookworm"


def service_image(repository: str, base: str) -> str:
    """Build the image of Podbay's services, and tag it by its content."""
    latest = build(f"{repository}:latest", CHECKOUT / "deploy/Dockerfile", CHECKOUT, base)
    tag = f"{repository}:{_image_id(latest).removeprefix('sha256:')[:12]}"
    subprocess.run(["docker", "tag", latest, tag], check=True)
    return tag


def sandbox_image(repository: str, name: str) -> str:
    """Build one of Podbay's images with its Python and the toolkit inside.

    Its tag is the image's version and the toolkit's, joined by a dash.
    """
    image, toolkit = DockerImageStore(HostConfig(), Engine()).build(name, _say), toolkit_folder(_say)
    assert image.folder
    with_python = f"{repository}:{image.version}-python"  # the bare version may be the tag of its base
    with_toolkit = f"{repository}:{image.version}-{version_of(toolkit)}"
    if not _image_id(with_python):
        build(with_python, CHECKOUT / "deploy/python.Dockerfile", image.folder, image.reference)
    if not _image_id(with_toolkit):
        build(with_toolkit, CHECKOUT / "deploy/sandbox.Dockerfile", toolkit, with_python)
    return with_toolkit


def build(tag: str, dockerfile: Path, context: Path, base: str) -> str:
    """Build on `base`, with this machine's proxy and package index."""
    arguments = {"BASE": base, **operator_settings.build_variables()}
    options = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    subprocess.run(
        ["docker", "build", "--network=host", "--force-rm", *options, "-t", tag, "-f", dockerfile, context],
        check=True,
        stdout=sys.stderr,
        # The classic builder takes a local base as it is, where BuildKit may ask a registry about it.
        env={**os.environ, "DOCKER_BUILDKIT": "0"},
    )
    return tag


def _image_id(tag: str) -> str:
    return subprocess.check_output(["docker", "images", "--quiet", "--no-trunc", tag], text=True).strip()


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/images", description=__doc__)
    parser.add_argument("prefix", help="of the images' names, such as registry.example.org/podbay")
    parser.add_argument("--only", action="append", choices=image_names(), help="leave out the other images")
    parser.add_argument("--base", default=PYTHON_IMAGE, help="of the services' image")
    parser.add_argument("--push", action="store_true", help="push them to their registry")
    given = parser.parse_args()
    service = service_image(f"{given.prefix}/service", given.base)
    sandboxes = {name: sandbox_image(f"{given.prefix}/{name}", name) for name in given.only or image_names()}
    if given.push:
        for tag in (service, *sandboxes.values()):
            subprocess.run(["docker", "push", tag], check=True, stdout=sys.stderr)
    print(yaml.safe_dump({"images": {"service": service, "sandboxes": sandboxes}}), end="")


if __name__ == "__main__":
    try:
        main()
    except (ExplainedError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
