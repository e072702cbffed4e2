"""The interface through which the agent gets the images that sandboxes run on."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from workspaces.agent.images.cache import Log

PYTHON_MOUNT = Path("/opt/python")
SDK_MOUNT = Path("/opt/gc/poplar")


class CustomImageDetails(BaseModel, frozen=True):
    """What was found out about an image from a registry."""

    python: Path
    site_packages: list[str]
    search_path: str
    folders: list[str] = Field([], max_length=1000)  # outside the system's, in which a job may want to write
    entrypoint: list[str] | None = None  # if the runtime can tell
    command: list[str] = []


@dataclass(frozen=True)
class Image:
    """One build of an image, which its store's runtime can start."""

    name: str
    reference: str  # the runtime's own handle
    digest: str  # differs from build to build
    version: str  # by which a workspace asks for this very one again
    prefix: Path  # of its Python, as seen inside
    sdk: Path | None
    custom: CustomImageDetails | None = None
    has_apt: bool = False  # a sandbox's user may change Debian's files
    folder: Path | None = None  # of the host, with the Python and the SDK that a container must mount

    @property
    def python(self) -> Path:
        """The interpreter, as seen inside."""
        return self.custom.python if self.custom else self.prefix / "bin/python"

    @property
    def environment_name(self) -> str:
        """The name of the folder in which a workspace keeps its packages for this image."""
        return f"custom-{hashlib.sha256(self.name.encode()).hexdigest()[:12]}" if self.custom else self.name


class ImageStore(ABC):
    """Builds, pulls, finds and prunes the images of one runtime.

    A call may take minutes, and writes its progress to `log`. A repeat finds what the first call made.
    `SetupError` means that the workspace asked for an image that cannot be had or cannot work, and
    `HostError` that the host is at fault.
    """

    @abstractmethod
    def toolkit(self, log: Log) -> Path:
        """Build Jupyter and Podbay's code for sandboxes, which is mounted beside any image."""

    @abstractmethod
    def build(self, name: str, log: Log) -> Image:
        """Build the newest version of one of Podbay's own images."""

    @abstractmethod
    def pull(self, name: str, version: str, log: Log) -> Image:
        """Pull an image from a registry: by the digest `version`, or if that is blank, by `name`."""

    @abstractmethod
    def find(self, name: str, version: str) -> Image | None:
        """Look for a given version of one of Podbay's own images, and build nothing."""

    @abstractmethod
    def contains(self, image: Image) -> bool:
        """Say whether an image is still here: it was neither deleted nor built anew."""

    @abstractmethod
    def prune(self, pinned: Collection[str]) -> None:
        """Remove old builds, but for the newest of each name and those in `pinned`, each `name:version`."""
