"""Images that stand in for the official ones where no registry is in reach, made from Debian's packages."""

import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from deploy import images
from workspaces.agent.config import HostConfig
from workspaces.agent.images.dockerfiles import base_image
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.docker.engine import Engine

PREFIX = "localhost/podbay-local"


@dataclass(frozen=True)
class StandIns:
    python: str
    services: str  # PostgreSQL, Redis and HAProxy


def build() -> StandIns:
    """Build them. Docker's layer cache keeps them, by their content."""
    with Engine().api() as api:
        debian = base_image(api, HostConfig().debian_mirror, lambda line: print(line, file=sys.stderr))
    with tempfile.TemporaryDirectory() as folder:
        context = Path(shutil.copytree(Path(__file__).parent, f"{folder}/context"))
        (context / "ca-bundle.crt").write_bytes(operator_settings.ca_bundle())
        python = images.build(f"{PREFIX}/python", context / "python.Dockerfile", context, debian)
        services = images.build(f"{PREFIX}/services", context / "services.Dockerfile", context, python)
    return StandIns(python, services)
