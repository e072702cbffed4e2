"""Custom images: pulled from a registry, and looked into once to learn whether they can work."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
from docker.credentials import StoreError
from docker.errors import APIError, DockerException, NotFound
from requests import RequestException

from workspaces.agent.errors import SetupError
from workspaces.agent.images import inspection
from workspaces.agent.images.base import CustomImageDetails, Image
from workspaces.agent.images.cache import Log
from workspaces.agent.runtimes.base import Mount
from workspaces.agent.runtimes.docker.container_options import ContainerOptions
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.filesystem import Owner
from workspaces.protocol.sandbox import SandboxPaths
from workspaces.wording import size

PROGRESS_SECONDS = 1
INSPECTION_SECONDS = 50


class Registry:
    """Pulls images, and remembers what it found in each."""

    def __init__(self, engine: Engine, options: ContainerOptions, user: Owner) -> None:
        self._engine = engine
        self._options = options
        self._user = user
        self._inspected: dict[str, CustomImageDetails] = {}

    def pull(self, name: str, version: str, toolkit: Path, log: Log) -> Image:
        """Pull an image, unless this very version is here, and check that a session can run in it."""
        repository = re.sub(r"(:[^/@]+)?(@.*)?$", "", name)
        wanted = f"{repository}@{version}" if version else name
        with self._engine.api() as api:
            if "@" not in wanted or not _is_here(api, wanted):
                version = _pull(api, wanted, log, pinned=bool(version))
                wanted = f"{repository}@{version}" if version else wanted
            found = api.inspect_image(wanted)
            if found["Id"] not in self._inspected:
                self._inspected[found["Id"]] = self._inspect(api, name, found, toolkit)
        custom, version = self._inspected[found["Id"]], wanted.partition("@")[2]
        return Image(name, found["Id"], found["Id"], version, custom.python.parent.parent, None, custom)

    def _inspect(
        self, api: docker.APIClient, name: str, found: dict[str, Any], toolkit: Path
    ) -> CustomImageDetails:
        if (found["Os"], found["Architecture"]) != ("linux", "amd64"):
            cause = f"it is for {found['Os']} on {found['Architecture']}, and not Linux on x86-64"
            raise inspection.cannot_work(name, cause)
        details = inspection.read_details(name, self._run_inspection(api, found["Id"], toolkit))
        settings = found["Config"] or {}
        commands = {"entrypoint": settings.get("Entrypoint") or [], "command": settings.get("Cmd") or []}
        return details.model_copy(update=commands)

    def _run_inspection(self, api: docker.APIClient, image_id: str, toolkit: Path) -> str:
        """Look into an image, as confined as a session and with no network: it is a stranger's code."""
        limits = api.create_host_config(
            **self._options.confined([Mount(toolkit, SandboxPaths.toolkit)]),
            network_mode="none",
            pids_limit=64,
            mem_limit="512m",
        )
        container = api.create_container(
            image_id,
            entrypoint=inspection.COMMAND,
            user="{}:{}".format(*self._user),
            working_dir="/",
            host_config=limits,
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
        )
        try:
            api.start(container)
            api.wait(container, timeout=INSPECTION_SECONDS)
            return api.logs(container, tail=5).decode(errors="replace")
        except APIError as error:
            return str(error.explanation)
        except RequestException:
            return "it did not answer in time"
        finally:
            api.remove_container(container, force=True, v=True)


def _is_here(api: docker.APIClient, reference: str) -> bool:
    try:
        api.inspect_image(reference)
    except NotFound:
        return False
    return True


def _pull_events(api: docker.APIClient, reference: str, log: Log) -> Iterator[dict[str, Any]]:
    """Begin a pull with the host's sign-in, or with none if its credential helper is broken."""
    try:
        return api.pull(reference, stream=True, decode=True)
    except APIError:
        raise
    except (DockerException, StoreError):
        log("The host's Docker credential helper does not work, so the image is pulled without signing in")
        return api.pull(reference, stream=True, decode=True, auth_config={})


def _pull(api: docker.APIClient, reference: str, log: Log, *, pinned: bool) -> str:
    """Pull, and return the digest. A tag that only this host has is not taken, as another would lack it."""
    log(f"Pulling {reference}")
    layers: dict[str, tuple[int, int]] = {}
    digest, problem, next_line = "", "", 0.0
    try:
        for event in _pull_events(api, reference, log):
            status, detail = event.get("status", ""), event.get("progressDetail") or {}
            problem = event.get("error", problem)
            if status.startswith("Digest: "):
                digest = status.removeprefix("Digest: ")
            if status in ("Downloading", "Extracting") and detail.get("total"):
                downloaded = detail["total"] if status == "Extracting" else detail["current"]
                layers[event["id"]] = (downloaded, detail["total"])
                if time.monotonic() >= next_line:
                    done = sum(downloaded for downloaded, _ in layers.values())
                    total = sum(length for _, length in layers.values())
                    log(f"Pulled {size(done)} of {size(total)}" + (", unpacking" if done == total else ""))
                    next_line = time.monotonic() + PROGRESS_SECONDS
    except APIError as error:
        problem = str(error.explanation)
    if problem:
        remedy = (
            "Use Upgrade image to take its tag's newest version." if pinned else "Check its name and tag."
        )
        raise SetupError(f"The image {reference} could not be pulled: {problem.rstrip('.')[:500]}. {remedy}")
    return digest
