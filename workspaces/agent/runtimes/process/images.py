"""The process runtime's images, which are folders of the cache."""

from collections.abc import Collection
from pathlib import Path

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import SetupError
from workspaces.agent.images import pruning
from workspaces.agent.images.base import SDK_MOUNT, Image, ImageStore
from workspaces.agent.images.cache import Log, finished_folder, version_of
from workspaces.agent.images.environments import SDK_DIR, image_folder, image_names, toolkit_folder


class FolderImageStore(ImageStore):
    """Builds Podbay's own images as conda environments. It cannot pull."""

    def __init__(self, config: HostConfig, *, can_mount: bool) -> None:
        self._config = config
        self._can_mount = can_mount

    def toolkit(self, log: Log) -> Path:
        return toolkit_folder(log)

    def build(self, name: str, log: Log) -> Image:
        return self._image(name, image_folder(name, log))

    def pull(self, name: str, version: str, log: Log) -> Image:
        raise SetupError(
            f"The image {name} needs Docker, which this host does not use. "
            f"Choose one of: {', '.join(image_names())}."
        )

    def find(self, name: str, version: str) -> Image | None:
        folder = finished_folder(name, version)
        return self._image(name, folder) if folder else None

    def contains(self, image: Image) -> bool:
        return image.prefix.is_dir() and _digest(image.prefix) == image.digest

    def prune(self, pinned: Collection[str]) -> None:
        if pruning.cache_is_writable():
            pruning.prune_folders(pruning.share_pins(self._config.host_dir, pinned))

    def _image(self, name: str, folder: Path) -> Image:
        sdk = SDK_MOUNT if self._can_mount else folder / SDK_DIR
        return Image(name, str(folder), _digest(folder), version_of(folder), prefix=folder, sdk=sdk)


def _digest(folder: Path) -> str:
    return str(folder.stat().st_ctime_ns)
