"""The Docker runtime's images, which its engine keeps."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import docker
from docker.errors import APIError, NotFound

from workspaces.agent.config import HostConfig
from workspaces.agent.images import dockerfiles, pruning
from workspaces.agent.images.base import SDK_MOUNT, Image, ImageStore
from workspaces.agent.images.cache import Log
from workspaces.agent.images.environments import toolkit_folder
from workspaces.agent.runtimes.docker.container_options import ContainerOptions
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.registry import Registry


class DockerImageStore(ImageStore):
    """Builds Podbay's own images from their Dockerfiles, and pulls any other."""

    def __init__(self, config: HostConfig, engine: Engine) -> None:
        self._config = config
        self._engine = engine
        self._registry = Registry(engine, ContainerOptions(config, engine), config.sandbox_owner)

    def toolkit(self, log: Log) -> Path:
        return toolkit_folder(log)

    def build(self, name: str, log: Log) -> Image:
        with self._engine.api() as api:
            return _own_image(api, name, dockerfiles.sdk_image(api, name, self._config.debian_mirror, log))

    def pull(self, name: str, version: str, log: Log) -> Image:
        return self._registry.pull(name, version, self.toolkit(log), log)

    def find(self, name: str, version: str) -> Image | None:
        with self._engine.api() as api, suppress(APIError):
            return _own_image(api, name, f"podbay/{name}:{version}")
        return None

    def contains(self, image: Image) -> bool:
        with self._engine.api() as api, suppress(NotFound):
            return api.inspect_image(image.reference)["Id"] == image.digest
        return False

    def prune(self, pinned: Collection[str]) -> None:
        if pruning.cache_is_writable():
            pinned_by_any_host = pruning.share_pins(self._config.host_dir, pinned)
            pruning.prune_folders(pinned_by_any_host)  # the toolkit's
            with self._engine.api() as api:
                pruning.prune_images(api, pinned_by_any_host)


def _own_image(api: docker.APIClient, name: str, tag: str) -> Image:
    found, version, prefix = api.inspect_image(tag), tag.partition(":")[2], Path(dockerfiles.PYTHON_PREFIX)
    has_apt = "podbay.apt" in (found["Config"].get("Labels") or {})  # a workspace may keep an older image
    return Image(name, tag, found["Id"], version, prefix, sdk=SDK_MOUNT, has_apt=has_apt)
