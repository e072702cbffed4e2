"""The interface through which the agent talks to its sandboxes."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

from workspaces.filesystem import DiskUsage
from workspaces.protocol import Results, Usage
from workspaces.protocol.sandbox import (
    CheckAssignment,
    GitSettings,
    JobResult,
    SandboxExit,
    SandboxSpec,
    ServerStatus,
    SessionAssignment,
    SessionStatus,
    SetupProgress,
)


class SandboxChannel(ABC):
    """Carries a spec, work and a deadline into a sandbox, and its status and log out.

    A channel is created before its sandbox starts. It outlasts both the sandbox and the agent, until
    `remove`. Every call is safe to repeat. One that sends raises `OSError` if it cannot. One that reads never
    raises: a message that is missing or malformed reads as its defaults, since a sandbox may write anything.
    """

    @abstractmethod
    def create(self, spec: SandboxSpec, *, deadline: float, tls: bool) -> None:
        """Open the channel to the sandbox `spec.id`. With `tls`, the sandbox gets a key of its own."""

    @abstractmethod
    def attachment(self, sandbox_id: str, name: str) -> AbstractContextManager[Path]:
        """Give a free path at which to write a file or a folder. The sandbox finds it in `paths.control`."""

    @abstractmethod
    def assign(self, sandbox_id: str, work: SessionAssignment | CheckAssignment, git: GitSettings) -> None:
        """Give the sandbox its work, and wake it if it is waiting for that."""

    @abstractmethod
    def send_deadline(self, sandbox_id: str, unix_seconds: float) -> None:
        """Set the moment at which the sandbox ends itself, even with no agent."""

    @abstractmethod
    def send_status(self, sandbox_id: str, status: SessionStatus) -> None:
        """Tell the sandbox what has changed about its session."""

    @abstractmethod
    def read_setup(self, sandbox_id: str) -> SetupProgress:
        """Say how far the set-up is. A job is ready when that is done."""

    @abstractmethod
    def read_server(self, sandbox_id: str) -> ServerStatus:
        """Say whether the sandbox's server listens, and when it was last used."""

    @abstractmethod
    def read_usage(self, sandbox_id: str) -> Usage:
        """Say what memory, processor time and IPUs the sandbox uses."""

    @abstractmethod
    def read_job_result(self, sandbox_id: str) -> JobResult:
        """Say how a job's command ended."""

    @abstractmethod
    def read_results(self, sandbox_id: str) -> Results:
        """Give a job's metrics so far, and what it began with."""

    @abstractmethod
    def read_exit(self, sandbox_id: str) -> SandboxExit:
        """Say how the sandbox ended."""

    @abstractmethod
    def read_log(self, sandbox_id: str, offset: int) -> bytes:
        """Give the log from a byte offset, in whole lines, so that no character or secret is cut in two."""

    @abstractmethod
    def certificate(self, sandbox_id: str) -> str:
        """Give the sandbox's certificate as PEM. It is blank if the sandbox speaks plain HTTP."""

    @abstractmethod
    def measure_scratch(self, sandbox_id: str) -> DiskUsage:
        """Measure what the sandbox has written outside its volumes, such as in /tmp."""

    @abstractmethod
    def sandbox_ids(self) -> set[str]:
        """List the sandboxes that have a channel."""

    @abstractmethod
    def remove(self, sandbox_id: str) -> None:
        """Remove the channel and the scratch space of a sandbox that has stopped."""
