"""The contract between the agent and a runtime."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from workspaces.agent.channel.files import USER, Mailbox
from workspaces.agent.config import Isolation
from workspaces.agent.images.cache import Log
from workspaces.agent.runtimes.capacity import Capacity
from workspaces.agent.volumes import homes
from workspaces.agent.volumes.folders import ProjectFolder, WorkspaceFolder
from workspaces.agent.volumes.public_folders import PublicFolders

PROCESS_LIMIT = 2048
SDK_MOUNT = Path("/opt/gc/poplar")


class Identity(BaseModel, frozen=True):
    """Whose a sandbox is. An agent touches no other's."""

    installation: str
    host: str


class Custom(BaseModel, frozen=True):
    """What was found out about an image from a registry."""

    python: Path
    site_packages: list[str]
    search_path: str
    entrypoint: list[str] = []
    command: list[str] = []


@dataclass(frozen=True)
class Image:
    name: str
    reference: str  # the runtime's own handle
    digest: str  # differs from build to build
    version: str  # by which a workspace asks for this very one again
    prefix: Path  # of its Python, as seen inside
    sdk: Path | None
    custom: Custom | None = None

    @property
    def python(self) -> Path:
        return self.custom.python if self.custom else self.prefix / "bin/python"

    @property
    def environment_name(self) -> str:
        """Of the folder that has a workspace's packages for it."""
        return f"custom-{hashlib.sha256(self.name.encode()).hexdigest()[:12]}" if self.custom else self.name


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False


@dataclass(frozen=True)
class Layout:
    """Where things are, as seen inside a sandbox."""

    venv: Path
    toolkit: Path = Path("/opt/podbay/toolkit")
    control: Path = Path("/opt/podbay/control")
    state: Path = Path("/opt/podbay/state")
    run: Path = Path("/run/podbay")
    tmp: Path = Path("/tmp")
    notebooks: Path = Path("/notebooks")
    home: Path = Path("/home", USER)
    outputs: Path = Path("/outputs")
    storage: Path = Path("/storage")
    executables: Path = Path("/opt/podbay/executables")
    datasets: Path | None = None
    precompiled: Path | None = None


@dataclass(frozen=True)
class Sandbox:
    id: str
    identity: Identity
    image: Image
    toolkit: Path
    mailbox: Mailbox
    workspace: WorkspaceFolder | None
    cores: float
    memory_bytes: int
    device_mounts: Sequence[Mount] = ()
    project: ProjectFolder | None = None
    public: PublicFolders = field(default_factory=PublicFolders)
    is_job: bool = False

    @property
    def name(self) -> str:
        return f"{self.identity.installation}/{self.identity.host}/{self.id}"

    def mounted_layout(self) -> Layout:
        return Layout(
            venv=Layout.state / "environments" / self.image.environment_name,
            datasets=self.public.datasets and Path("/datasets"),
            precompiled=self.public.precompiled and Path("/opt/podbay/precompiled"),
        )

    def mounts(self) -> list[Mount]:
        """What gives `mounted_layout`."""
        inside, mailbox = self.mounted_layout(), self.mailbox
        public = [(self.public.datasets, inside.datasets), (self.public.precompiled, inside.precompiled)]
        return [
            Mount(self.toolkit, inside.toolkit),
            Mount(mailbox.control, inside.control),
            Mount(mailbox.control / "passwd", Path("/etc/passwd")),
            Mount(mailbox.control / "group", Path("/etc/group")),
            Mount(mailbox.run, inside.run, writable=True),
            Mount(mailbox.tmp, inside.tmp, writable=True),
            Mount(mailbox.tmp, Path("/var/tmp"), writable=True),
            Mount(mailbox.localdata, Path("/localdata", USER), writable=True),
            *(Mount(source, target) for source, target in public if source and target),
            *self.device_mounts,
            *self.workspace_mounts(),
        ]

    def workspace_mounts(self) -> list[Mount]:
        if self.workspace is None or self.project is None:
            return []
        return [
            Mount(self.workspace.notebooks, Layout.notebooks, writable=True),
            Mount(self.workspace.home, Layout.home, writable=True),
            *(
                Mount(folder, Layout.home / folder.name, writable=True)
                for folder in homes.mounted_in_home(self.workspace)
            ),
            Mount(self.workspace.state, Layout.state, writable=True),
            Mount(self.project.storage, Layout.storage, writable=True),
            Mount(self.project.executables, Layout.executables, writable=True),
            *([Mount(self.workspace.outputs, Layout.outputs, writable=True)] if self.is_job else []),
        ]

    def first_process(self, layout: Layout) -> list[str]:
        return [str(layout.toolkit / "bin/python"), "-I", "-m", "podbay_toolkit.init", self.name]


class Seen(Enum):
    RUNNING = auto()
    EXITED = auto()
    ABSENT = auto()


@dataclass(frozen=True)
class Observation:
    seen: Seen
    port: int | None = None  # Jupyter's, on the host, if the runtime maps one
    out_of_memory: bool = False
    output: str = ""  # the last that an exited sandbox printed


class Runtime(Protocol):
    """Every verb is safe to repeat, and raises `RuntimeUnavailable` rather than guess."""

    isolation: Isolation
    listen: tuple[str, int]  # where Jupyter is to listen; port 0 lets it choose
    can_claim: bool  # whether `claim` is worth a try
    capacity: Capacity
    fenced: bool  # sandboxes cannot reach each other or the machine's network, as `maintain` last found

    def build_image(self, name: str, log: Log) -> Image:
        """The newest of one of Podbay's own."""

    def older_image(self, name: str, version: str) -> Image | None:
        """An earlier build of one of Podbay's own, if it is still here."""

    def pull_image(self, name: str, version: str, toolkit: Path, log: Log) -> Image:
        """From a registry: the one with the digest `version`, or if that is blank, what `name` means now."""

    def has_image(self, image: Image) -> bool:
        """False once it was deleted, or built anew."""

    def prune_images(self, pinned: set[str]) -> None:
        """Remove the old builds that it keeps outside the cache, but for `pinned`, each `name:version`."""

    def layout(self, sandbox: Sandbox) -> Layout: ...

    def start(self, sandbox: Sandbox, variables: dict[str, str]) -> None:
        """A second start finds the first one's sandbox, and does not revive it if it has exited."""

    def claim(self, sandbox: Sandbox) -> None:
        """Give a running sandbox that nobody has used the workspace and the limits that `sandbox` names."""

    def observe(self, sandbox_id: str) -> Observation: ...

    def stop(self, sandbox_id: str, grace_seconds: float) -> None:
        """SIGTERM, then SIGKILL. Returns once nothing of the sandbox is left, even if there never was."""

    def sandboxes(self, identity: Identity) -> set[str]: ...

    def maintain(self, identity: Identity, protected_urls: list[str]) -> list[str]:
        """Set up or mend what sandboxes share, and return what the operator should know.

        Where the runtime can, it keeps sandboxes from the hosts of `protected_urls`.
        """

    def release(self, identity: Identity) -> None:
        """Undo `maintain`."""
