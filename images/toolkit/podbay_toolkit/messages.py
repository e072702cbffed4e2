"""What the agent sends to a sandbox. workspaces/protocol/sandbox.py defines and explains each field."""

from typing import Literal, TypedDict

SPEC_VERSION = 1


class SandboxSpec(TypedDict):
    """What was fixed when the sandbox was made."""

    version: int
    id: str
    token: str
    command: list[str]
    setup_command: list[str] | None
    image_python: str
    custom_site_packages: list[str] | None
    image_variables: dict[str, str]
    listen_address: str
    listen_port: int
    has_cgroup: bool
    has_apt: bool
    paths: dict[str, str]


class StagedSource(TypedDict):
    """What fills the workspace."""

    kind: Literal["empty", "git", "bundle", "files"]
    location: str
    name: str
    ref: str
    default_branch: str
    link: str
    max_bytes: int | None


class JobCommand(TypedDict):
    """What a job or a deployment runs, and where."""

    command: list[str]
    folder: str
    echoes: bool
    serves: bool


class SessionAssignment(TypedDict, total=False):
    """The session that the sandbox serves. It is empty in a warm sandbox that has none yet."""

    id: str
    workload: Literal["notebook", "files", "job", "deployment"]
    interface: Literal["lab", "notebook"] | None
    job: JobCommand | None
    source: StagedSource
    source_problem: str
    requirements_file: str
    pip_packages: list[str]
    image_version: str
    environment_epoch: int
    disk_quota_bytes: int | None
    has_environment_cache: bool
    ipu_count: int
    memory_limit_bytes: int
    process_limit: int | None
    folders: list[str]
    environment: dict[str, str]


class CheckAssignment(TypedDict):
    """A source to look at, in a sandbox that does nothing else."""

    source: StagedSource
    environment: dict[str, str]


class SessionStatus(TypedDict, total=False):
    """What changes while the session runs. It is empty until the session is ready or is stopped."""

    ready_at: float | None
    idle_limit_seconds: int | None
    warnings: list[str]
    run: bool
    team: list[str]
    stopping: bool
    end_reason: str | None
