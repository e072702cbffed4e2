"""The Docker runtime's images.

One of Podbay's own is the base image under a tag of its own, and a folder of the same version with its Python
and SDK, which containers mount. So the two are built side by side, and the engine copies no large layer.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import docker
from docker.errors import APIError, NotFound

from workspaces.agent.background import in_background
from workspaces.agent.config import HostConfig
from workspaces.agent.images import dockerfiles, pruning
from workspaces.agent.images.base import PYTHON_MOUNT, SDK_MOUNT, Image, ImageStore
from workspaces.agent.images.cache import Log, finished_folder, version_of
from workspaces.agent.images.environments import image_definition, image_folder, mounted_name, toolkit_folder
from workspaces.agent.runtimes.docker.container_options import ContainerOptions
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.registry import Registry


class DockerImageStore(ImageStore):
    """Builds Podbay's own images, and pulls any other."""

    def __init__(self, config: HostConfig, engine: Engine) -> None:
        self._config = config
        self._engine = engine
        self._registry = Registry(engine, ContainerOptions(config, engine), config.sandbox_owner)

    def toolkit(self, log: Log) -> Path:
        return toolkit_folder(log)

    def build(self, name: str, log: Log) -> Image:
        image_definition(name)  # refuses an unknown name
        base_log: SimpleQueue[str | None] = SimpleQueue()  # shown afterwards, so that the two do not mingle
        base = in_background(lambda: self._build_base(base_log.put), then=lambda: base_log.put(None))
        folder = image_folder(name, log, base=dockerfiles.base_tag(self._config.debian_mirror))
        while (line := base_log.get()) is not None:
            log(line)
        version = version_of(folder)
        with self._engine.api() as api:
            api.tag(base.result(), f"podbay/{name}", version)
            image = _own_image(api, name, version)
        assert image
        return image

    def pull(self, name: str, version: str, log: Log) -> Image:
        return self._registry.pull(name, version, self.toolkit(log), log)

    def find(self, name: str, version: str) -> Image | None:
        with self._engine.api() as api, suppress(APIError):
            return _own_image(api, name, version)
        return None

    def contains(self, image: Image) -> bool:
        if image.folder and not image.folder.is_dir():
            return False
        with self._engine.api() as api, suppress(NotFound):
            return api.inspect_image(image.reference)["Id"] == image.digest
        return False

    def prune(self, pinned: Collection[str]) -> None:
        if pruning.cache_is_writable():
            folders = [
                f"{mounted_name(name)}:{version}" for name, version in (pin.split(":", 1) for pin in pinned)
            ]
            with self._engine.api() as api:
                needed = [*pinned, *folders, *pruning.mounted_folders(api)]
                pinned_by_any_host = pruning.share_pins(self._config.host_dir, needed)
                pruning.prune_folders(pinned_by_any_host)
                pruning.prune_images(api, pinned_by_any_host)

    def _build_base(self, log: Log) -> str:
        with self._engine.api() as api:
            return dockerfiles.base_image(api, self._config.debian_mirror, log)


def _own_image(api: docker.APIClient, name: str, version: str) -> Image | None:
    """Describe a build, unless its folder has gone. One that release 0.1.0 made has neither label."""
    found = api.inspect_image(tag := f"podbay/{name}:{version}")
    labels, folder = found["Config"].get("Labels") or {}, finished_folder(mounted_name(name), version)
    if "podbay.python" in labels and not folder:
        return None
    has_apt = "podbay.apt" in labels
    return Image(name, tag, found["Id"], version, PYTHON_MOUNT, SDK_MOUNT, has_apt=has_apt, folder=folder)
