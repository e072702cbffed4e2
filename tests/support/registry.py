"""A Docker registry on loopback, with images that are made from Podbay's own base."""

import io
import json
import os
import shutil
import subprocess
import tarfile
from contextlib import contextmanager, suppress

import httpx
from docker.errors import APIError

from tests.agent.control_plane import eventually
from tests.agent.harness import engine
from tests.support.installation import free_ports
from tests.support.needs import need
from workspaces.agent.config import HostConfig
from workspaces.agent.images.dockerfiles import base_image


class Registry:
    def __init__(self, address):
        self.address = address

    def publish(self, name, *lines, on_base=True):
        """It has a layer of its own, and is removed from the engine, so that there is something to pull."""
        parent = base_image(engine(), HostConfig().debian_mirror, print) if on_base else "scratch"
        files = {
            "Dockerfile": "\n".join([f"FROM {parent}", "COPY noise /", *lines]).encode(),
            "noise": os.urandom(2**23),
        }
        with tarfile.open(fileobj=(context := io.BytesIO()), mode="w") as archive:
            for path, content in files.items():
                (member := tarfile.TarInfo(path)).size = len(content)
                archive.addfile(member, io.BytesIO(content))
        context.seek(0)
        reference = f"{self.address}/{name}"
        built = list(
            engine().build(fileobj=context, custom_context=True, tag=reference, forcerm=True, decode=True)
        )
        pushed = list(engine().push(reference, stream=True, decode=True))
        assert not [event for event in built + pushed if "error" in event]
        engine().remove_image(reference)
        return reference

    def remove_pulled(self):
        for image in engine().images():
            if any(name.startswith(f"{self.address}/") for name in image["RepoDigests"] or []):
                with suppress(APIError):
                    engine().remove_image(image["Id"], force=True)


@contextmanager
def running_registry(folder, *, on_every_address=False):
    program = shutil.which("docker-registry")
    need("a Docker registry", program, "install it, for example with apt install docker-registry")
    registry = Registry(f"127.0.0.1:{free_ports()}")
    settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder)}}}
    listening = registry.address.removeprefix("127.0.0.1") if on_every_address else registry.address
    (folder / "config.yml").write_text(json.dumps(settings | {"http": {"addr": listening}}))

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{registry.address}/v2/", trust_env=False).is_success

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "serve", folder / "config.yml"], **quiet) as process:
        try:
            eventually(answers, "the registry")
            yield registry
        finally:
            process.kill()
            registry.remove_pulled()
