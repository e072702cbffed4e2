"""The interface through which the agent starts, observes, stops and lists sandboxes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from workspaces.agent.config import Isolation
from workspaces.agent.errors import HostError
from workspaces.agent.host_folder import HostIdentity
from workspaces.agent.images.base import Image
from workspaces.agent.runtimes.capacity import Capacity
from workspaces.agent.runtimes.write_meter import Writes
from workspaces.agent.volumes.base import SessionVolumes
from workspaces.agent.volumes.public_folders import PublicFolders
from workspaces.filesystem import DiskUsage
from workspaces.protocol import JobPod
from workspaces.protocol.sandbox import SandboxPaths

PROCESS_LIMIT = 2048  # of one sandbox, with threads
SYSTEM_GROUP = 61000  # which may change the system's files; images/base/open_root.sh names it too


@dataclass(frozen=True)
class Mount:
    """A file or folder of the host, and where a sandbox sees it."""

    source: Path
    target: Path
    writable: bool = False


@dataclass(frozen=True)
class Sandbox:
    """What a runtime is asked to run."""

    id: str
    identity: HostIdentity
    image: Image
    toolkit: Path
    cores: float
    memory_bytes: int
    volumes: SessionVolumes | None = None
    public: PublicFolders = field(default_factory=PublicFolders)
    device_mounts: Sequence[Mount] = ()
    team: str = ""  # sandboxes with the same one reach each other
    job_pod: JobPod | None = None

    @property
    def name(self) -> str:
        """The last word of its first process's command line, by which that process can be found again."""
        return f"{self.identity.installation}/{self.identity.host}/{self.id}"

    def first_process(self, paths: SandboxPaths) -> list[str]:
        """Give the command that a runtime starts. It learns all else through the sandbox's channel."""
        return [*toolkit_command(paths, "init"), self.name]


def toolkit_command(paths: SandboxPaths, module: str) -> list[str]:
    """Give the command that runs one of the toolkit's modules inside a sandbox."""
    return [str(paths.toolkit / "bin/python"), "-I", "-m", f"podbay_toolkit.{module}"]


class SandboxState(Enum):
    RUNNING = auto()
    EXITED = auto()  # and not yet removed by `stop`
    ABSENT = auto()


@dataclass(frozen=True)
class Observation:
    """What a runtime sees of one sandbox."""

    state: SandboxState
    port: int | None = None  # Jupyter's, on the host, if the runtime maps ports
    address: str = ""  # its own, if it has one that the gateway or its team can reach
    is_pulling: bool = False  # it still waits for its image, which the runtime itself fetches
    out_of_memory: bool = False
    problem: str = ""  # why an exited sandbox never began
    output: str = ""  # the last that an exited sandbox printed

    @property
    def is_running(self) -> bool:
        return self.state is SandboxState.RUNNING


@dataclass(frozen=True)
class RuntimeTraits:
    """How a runtime differs from the others, as far as the rest of the agent must know."""

    isolation: Isolation
    capacity: Capacity
    listen_address: str  # Jupyter's, inside a sandbox
    listen_port: int = 0  # 0 lets Jupyter choose
    maps_ports: bool = False  # the gateway uses the port that `observe` gives
    has_cgroup: bool = False  # otherwise a sandbox polls its own memory
    can_mount: bool = True
    can_claim: bool = False  # `claim` is worth a try
    has_networks: bool = False  # each sandbox has its own, so `isolates_network` and teams are possible
    process_limit: int | None = None  # for a sandbox to set for itself
    roots_folder: Path | None = None  # on the disk that `measure_root` counts


class Runtime(ABC):
    """Runs sandboxes, which outlive the agent.

    Every call is safe to repeat. One that cannot find out raises `RuntimeUnavailable` and does not guess,
    since a sandbox that is taken for gone loses its IPUs to another.
    """

    traits: RuntimeTraits
    # Sandboxes cannot reach each other or the machine's network, as `maintain` last found.
    isolates_network: bool = False

    @abstractmethod
    def paths(self, sandbox: Sandbox) -> SandboxPaths:
        """Say where the sandbox will see its files."""

    @abstractmethod
    def start(self, sandbox: Sandbox, variables: dict[str, str]) -> None:
        """Start `sandbox.first_process` with these variables. The channel and the volumes exist by then.

        A second start finds the first one's sandbox, and does not revive it if it has exited.
        """

    @abstractmethod
    def observe(self, sandbox_id: str) -> Observation:
        """Say whether a sandbox runs."""

    @abstractmethod
    def stop(self, sandbox_id: str, grace_seconds: float) -> None:
        """Send SIGTERM, then SIGKILL, and return once nothing of the sandbox is left. It need not exist."""

    @abstractmethod
    def sandbox_ids(self, identity: HostIdentity) -> set[str]:
        """List this host's sandboxes that hold anything.

        Those of other hosts and installations are left out.
        """

    @abstractmethod
    def maintain(self, identity: HostIdentity, protected_urls: list[str]) -> list[str]:
        """Set up or mend what sandboxes share, every few minutes, and return notices for the operator.

        Where the runtime can, it keeps sandboxes from the hosts of `protected_urls`.
        """

    @abstractmethod
    def tear_down(self, identity: HostIdentity) -> None:
        """Undo `maintain`, once the host has no sandboxes."""

    # Optional abilities

    def measure_writes(self, sandbox_id: str) -> Writes | None:
        """Say what a sandbox's processes have written, or None if they cannot be seen."""
        return None

    def measure_root(self, sandbox_id: str) -> DiskUsage:
        """Measure what a sandbox has written outside its volumes and its channel's scratch space."""
        return DiskUsage(0, 0)

    def placeholder_volumes(self, sandbox_id: str) -> SessionVolumes:
        """Name the empty folders that a warm sandbox has until it is claimed. Needed with `can_claim`."""
        raise HostError("This runtime keeps no warm sandboxes")

    def prepare_claim(self, sandbox: Sandbox) -> None:
        """Do now whatever a later `claim` of this running sandbox would otherwise wait for."""
        return

    def claim(self, sandbox: Sandbox) -> None:
        """Give a running sandbox that nobody has used the volumes and limits of `sandbox`.

        See `can_claim`.
        """
        raise HostError("This runtime keeps no warm sandboxes")
