"""A channel made of files, in a folder of the host that the sandbox mounts.

The other end is images/toolkit/podbay_toolkit/control.py.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from workspaces.agent.channel import certificates
from workspaces.agent.channel.base import SandboxChannel
from workspaces.agent.config import HostConfig
from workspaces.agent.host_folder import HostFolder
from workspaces.agent.network import operator_settings
from workspaces.filesystem import (
    DiskUsage,
    disk_usage,
    make_folder,
    make_private_folder,
    read_untrusted,
    remove_tree,
    write_atomically,
)
from workspaces.protocol import Metrics, Provenance, Results, Usage
from workspaces.protocol.sandbox import (
    USER,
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

GIT_CONFIG = "[include]\npath = {}/etc/podbay/gitconfig\n[user]\nname = {}\nemail = {}\n"
MAX_LOG_READ_BYTES = 2**20
TOP_IS_OPEN = "top-is-open"  # the set-up of an image with apt waits for this mark
WAKE_PIPE = "bell"  # a FIFO, which the agent opens and closes to wake a sandbox that waits for its work

Received = TypeVar("Received", bound=BaseModel)


@dataclass(frozen=True)
class SandboxFolder:
    """A sandbox's own folder on the host: its messages and its scratch space."""

    root: Path

    @property
    def control(self) -> Path:
        """Messages to the sandbox. It is read-only there."""
        return self.root / "control"

    @property
    def run(self) -> Path:
        """Sockets and locks, and in `outbox/` the messages from the sandbox."""
        return self.root / "run"

    @property
    def tmp(self) -> Path:
        return self.root / "tmp"

    @property
    def localdata(self) -> Path:
        return self.root / "localdata"

    @property
    def top(self) -> Path:
        """The sandbox's /, under a runtime that has none of its own."""
        return self.root / "top"

    @property
    def scratch(self) -> list[Path]:
        """All that the sandbox can write to."""
        return [self.run, self.tmp, self.localdata, self.top]


class FileChannel(SandboxChannel):
    """Replaces a whole file for each message, so that neither side ever reads half of one."""

    def __init__(self, config: HostConfig) -> None:
        self._root = HostFolder(config.host_dir).sandboxes
        self._owner = config.sandbox_owner

    def folder(self, sandbox_id: str) -> SandboxFolder:
        """Give the folder that a runtime must put within the sandbox's reach."""
        return SandboxFolder(self._root / sandbox_id)

    def create(self, spec: SandboxSpec, *, deadline: float, tls: bool) -> None:
        folder = self.folder(spec.id)
        make_private_folder(folder.root, self._owner)
        make_folder(folder.control, 0o755)
        for writable in (*folder.scratch, folder.run / "outbox", folder.top / "opt"):
            make_folder(writable, 0o700, self._owner)
        with suppress(FileExistsError):
            os.mkfifo(folder.control / WAKE_PIPE)
        (folder.control / WAKE_PIPE).chmod(0o644)
        self._write_accounts(spec)
        if tls:
            certificate, key = certificates.self_signed(spec.id)
            self._write(spec.id, "tls.crt", certificate)
            self._write(spec.id, "tls.key", key)
        self.send_deadline(spec.id, deadline)
        self._send(spec.id, "sandbox", spec)

    @contextmanager
    def attachment(self, sandbox_id: str, name: str) -> Iterator[Path]:
        path = self.folder(sandbox_id).control / name
        if os.path.lexists(path):  # from an agent that was killed
            remove_tree(path)
        yield path

    def assign(self, sandbox_id: str, work: SessionAssignment | CheckAssignment, git: GitSettings) -> None:
        self._write_git_settings(sandbox_id, git)
        self._write(sandbox_id, "ca-bundle.crt", operator_settings.ca_bundle())
        self._send(sandbox_id, "session" if isinstance(work, SessionAssignment) else "check", work)
        with suppress(OSError):  # nobody waits yet
            os.close(os.open(self.folder(sandbox_id).control / WAKE_PIPE, os.O_WRONLY | os.O_NONBLOCK))

    def send_deadline(self, sandbox_id: str, unix_seconds: float) -> None:
        self._write(sandbox_id, "deadline", f"{round(unix_seconds)}\n")

    def send_status(self, sandbox_id: str, status: SessionStatus) -> None:
        self._send(sandbox_id, "status", status)

    def announce_memory_kill(self, sandbox_id: str) -> None:
        """Tell a sandbox with no cgroup that one of its processes is about to be killed for memory."""
        self._write(sandbox_id, "host_kill.json", json.dumps({"at": time.time()}))

    def read_setup(self, sandbox_id: str) -> SetupProgress:
        return self._receive(sandbox_id, "setup", SetupProgress)

    def read_server(self, sandbox_id: str) -> ServerStatus:
        return self._receive(sandbox_id, "server", ServerStatus)

    def read_usage(self, sandbox_id: str) -> Usage:
        return self._receive(sandbox_id, "usage", Usage)

    def read_job_result(self, sandbox_id: str) -> JobResult:
        return self._receive(sandbox_id, "result", JobResult)

    def read_results(self, sandbox_id: str) -> Results:
        return Results(
            metrics=self._receive(sandbox_id, "metrics", Metrics),
            provenance=self._receive(sandbox_id, "provenance", Provenance),
        )

    def read_exit(self, sandbox_id: str) -> SandboxExit:
        return self._receive(sandbox_id, "exit", SandboxExit)

    def read_log(self, sandbox_id: str, offset: int) -> bytes:
        chunk = read_untrusted(
            self.folder(sandbox_id).run, "outbox/log", offset=offset, limit=MAX_LOG_READ_BYTES
        )
        if len(chunk) == MAX_LOG_READ_BYTES:  # waiting for the line's end could stall the log for good
            return chunk
        last_line_end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        return chunk[: last_line_end + 1]

    def certificate(self, sandbox_id: str) -> str:
        return read_untrusted(self.folder(sandbox_id).control, "tls.crt").decode()

    def measure_scratch(self, sandbox_id: str) -> DiskUsage:
        return disk_usage(*self.folder(sandbox_id).scratch)

    def sandbox_ids(self) -> set[str]:
        return set(os.listdir(self._root))

    def remove(self, sandbox_id: str) -> None:
        remove_tree(self.folder(sandbox_id).root)

    def _write_accounts(self, spec: SandboxSpec) -> None:
        """Write the sandbox's /etc/passwd and /etc/group, so that its uid has a name and a home."""
        uid, gid = self._owner
        account = f"{USER}:x:{uid}:{gid}::{spec.paths.home}:/bin/bash"
        self._write(spec.id, "passwd", f"root:x:0:0::/root:/bin/false\n{account}\n")
        self._write(spec.id, "group", f"root:x:0:\n{USER}:x:{gid}:\n")

    def _write_git_settings(self, sandbox_id: str, git: GitSettings) -> None:
        """Write the folder that the toolkit's git finds by PODBAY_GIT_SETTINGS."""
        make_folder(self.folder(sandbox_id).control / "git", 0o755)
        email = git.author.email or f"{git.author.name}@podbay.invalid"
        quoted = [json.dumps(str(text), ensure_ascii=False) for text in (git.toolkit, git.author.name, email)]
        self._write(sandbox_id, "git/config", GIT_CONFIG.format(*quoted))
        credentials = [each.model_dump() for each in git.credentials]
        self._write(sandbox_id, "git/credentials.json", json.dumps(credentials))
        if git.keys.known_hosts:
            self._write(sandbox_id, "git/known_hosts", git.keys.known_hosts)
        for name, key in (("own-key", git.keys.own), ("deploy-key", git.keys.deploy)):
            if key:  # ssh refuses a key that others may read
                write_atomically(path := self.folder(sandbox_id).control / "git" / name, key, 0o600)
                if os.geteuid() == 0:
                    os.chown(path, *self._owner)

    def _write(self, sandbox_id: str, name: str, content: str | bytes) -> None:
        write_atomically(self.folder(sandbox_id).control / name, content)

    def _send(self, sandbox_id: str, name: str, message: BaseModel) -> None:
        # Not pydantic's own JSON, which refuses a path or a variable that is not UTF-8.
        self._write(sandbox_id, f"{name}.json", json.dumps(message.model_dump(), default=str))

    def _receive(self, sandbox_id: str, name: str, kind: type[Received]) -> Received:
        try:
            return kind.model_validate_json(
                read_untrusted(self.folder(sandbox_id).run, f"outbox/{name}.json")
            )
        except ValidationError:
            return kind()
