"""What an agent and a sandbox say to each other, through a `SandboxChannel`.

The sandbox's end is images/toolkit/podbay_toolkit/messages.py. A sandbox outlives an upgrade of its agent, so
`SessionStatus` and all that comes out of a sandbox may only gain fields with defaults. The spec and the
assignments are read as the sandbox starts, by a toolkit that refuses any version but its own.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, FiniteFloat

from workspaces.protocol.common import EndReason, Message, Sentence, Step
from workspaces.protocol.orders import Author, GitCredential, GitKeys, Interface

SPEC_VERSION = 1
USER = "podbay"
ENVIRONMENT_CACHE = Path("/opt/podbay/environment-cache")


@dataclass(frozen=True)
class SandboxPaths:
    """Where things are, as seen inside a sandbox. The defaults are those of a runtime that can mount."""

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
    environment_cache: Path | None = ENVIRONMENT_CACHE
    datasets: Path | None = None
    precompiled: Path | None = None


# Into the sandbox


class SandboxSpec(Message):
    """What is fixed when a sandbox is made. It names no session, since a warm sandbox has none yet."""

    version: int = SPEC_VERSION
    id: str
    token: str = Field(repr=False)  # Jupyter's
    command: list[str]  # the sandbox ends when this does
    setup_command: list[str] | None  # runs beside it
    image_python: Path
    custom_site_packages: list[str] | None  # of an image from a registry
    image_variables: dict[str, str]  # for a kernel that starts before its session
    listen_address: str
    listen_port: int  # 0 lets Jupyter choose
    has_cgroup: bool  # otherwise the sandbox keeps its memory limit itself
    has_apt: bool = False  # its user may change Debian's files
    paths: SandboxPaths


class StagedSource(Message):
    """A workspace's source, at a place that the sandbox can reach."""

    kind: Literal["empty", "git", "bundle", "files"] = "empty"
    location: str = ""
    name: str = ""  # for messages
    ref: str = ""
    default_branch: str = ""  # which a bundle does not record
    link: str = ""
    max_bytes: int | None = None


class JobCommand(Message):
    """A job's or a deployment's whole command line, and the folder in which it runs."""

    command: list[str]
    folder: str
    echoes: bool = False  # its output also goes to the sandbox's own, where `kubectl logs` reads it
    serves: bool = False  # it runs until it is stopped, which is then no failure


class SessionAssignment(Message):
    """The session that a sandbox is to serve."""

    id: str
    workload: Literal["notebook", "files", "job", "deployment"]
    interface: Interface | None  # of Jupyter
    job: JobCommand | None  # or what runs in its place
    source: StagedSource
    source_problem: str  # why it could not be staged, which only a "files" session survives
    requirements_file: str
    pip_packages: list[str]
    image_version: str = ""
    environment_epoch: int
    disk_quota_bytes: int | None = None
    has_environment_cache: bool = True
    ipu_count: int
    memory_limit_bytes: int
    process_limit: int | None  # for the sandbox to set, where the runtime does not
    folders: list[Path]  # to be made
    environment: dict[str, str] = Field(repr=False)


class CheckAssignment(Message):
    """A source to look at, in a sandbox that does nothing else."""

    source: StagedSource
    environment: dict[str, str]


class GitSettings(Message):
    """What the toolkit's git needs. It comes with either assignment."""

    toolkit: Path
    author: Author = Author()
    credentials: list[GitCredential] = []
    keys: GitKeys = GitKeys()


class SessionStatus(Message):
    """What changes while a session runs."""

    ready_at: float | None = None  # Unix seconds
    idle_limit_seconds: int | None = None
    warnings: list[str] = []
    run: bool = False  # a job's command may begin
    team: list[str] = []  # for a launcher: the addresses of its workers
    stopping: bool = False
    end_reason: EndReason | None = None


# Out of the sandbox, and so not trusted. Its `Usage` is the one that reports have.


class SetupProgress(Message):
    """How far the clone and the installation of packages are."""

    step: Step | None = None
    warnings: list[Sentence] = []
    environment_files: list[Sentence] | None = None  # of the repository, once they are known
    filled: bool = False
    commit: str = ""
    ref: Sentence = ""
    path: Sentence = ""
    problem: Sentence = ""  # why the set-up failed
    done: bool = False


class ServerStatus(Message):
    """The server's port, once it listens, and when Jupyter was last used. Times are Unix seconds."""

    port: int | None = Field(None, ge=1, le=65535)
    last_active: FiniteFloat = 0
    sampled_at: FiniteFloat = 0
    problem: Sentence = ""  # why a deployment's server was given up


class JobResult(Message):
    """The exit code of a job's command, if it ended by itself."""

    exit_code: int | None = Field(None, ge=0, le=255)


class SandboxExit(Message):
    """How the spec's command ended. There is no code if the sandbox was killed first."""

    code: int | None = None
    out_of_memory: bool = False
