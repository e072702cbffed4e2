"""Gives a warm sandbox, which is already running, the volumes of the session that claims it."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from workspaces.agent.channel.files import SandboxFolder
from workspaces.agent.errors import HostError
from workspaces.agent.runtimes import live_mount
from workspaces.agent.runtimes.base import Sandbox
from workspaces.agent.runtimes.mounts import volume_mounts
from workspaces.agent.volumes.base import SessionVolumes
from workspaces.agent.volumes.folders import ProjectFolder, WorkspaceFolder

MS_NOSUID, MS_NODEV = 2, 4
MOUNTED = b"mounted\n"
_CAP_SYS_ADMIN = 21


def may_mount() -> bool:
    """Say whether this process has the capability to mount in a container."""
    capabilities = Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0]
    return bool(int(capabilities, 16) & (1 << _CAP_SYS_ADMIN))


def placeholder_volumes(folder: SandboxFolder) -> SessionVolumes:
    """Name empty volumes in a sandbox's own folder, so that they are removed with it."""
    root = folder.root / "placeholder"
    return SessionVolumes(WorkspaceFolder(root), ProjectFolder(root))


class Mounter:
    """Runs `live_mount`, a process for each claim. One can be started ahead, as that takes the longest."""

    def __init__(self) -> None:
        self._waiting: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """Have a process wait for the next claim. It ends with the agent."""
        with self._lock:
            self._waiting = self._waiting or _start_live_mount()

    def mount_volumes(self, first_pid: int, sandbox: Sandbox, flags: int = 0) -> None:
        """Mount its volumes in a running sandbox.

        No user's code may have run there, as it could move the targets.
        """
        with self._lock:
            process, self._waiting = self._waiting, None
        with process if process and process.poll() is None else _start_live_mount() as mounting:
            check_answer(mounting.communicate(mount_request(first_pid, sandbox, flags))[0])


def _start_live_mount() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-I", "-S", live_mount.__file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def mount_request(first_pid: int, sandbox: Sandbox, flags: int = 0) -> bytes:
    """Write what `live_mount` reads."""
    assert sandbox.volumes
    words: list[object] = [first_pid, sandbox.name, flags]
    for mount in volume_mounts(sandbox.volumes):
        words += [mount.source, mount.target, "rw" if mount.writable else "ro"]
    return os.fsencode("\0".join(map(str, words)))


def check_answer(printed: bytes) -> None:
    """Raise `HostError` unless `live_mount` has said that it is done."""
    if not printed.endswith(MOUNTED):
        cause = printed.decode(errors="replace").strip().rpartition("\n")[2] or "no answer"
        raise HostError(f"Folders cannot be mounted into a running sandbox ({cause})")
