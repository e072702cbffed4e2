"""Gives a warm sandbox, which is already running, the volumes of the session that claims it."""

import subprocess
import sys
from pathlib import Path

from workspaces.agent.channel.files import SandboxFolder
from workspaces.agent.errors import HostError
from workspaces.agent.runtimes import live_mount
from workspaces.agent.runtimes.base import Sandbox
from workspaces.agent.runtimes.mounts import volume_mounts
from workspaces.agent.volumes.base import SessionVolumes
from workspaces.agent.volumes.folders import ProjectFolder, WorkspaceFolder

MS_NOSUID, MS_NODEV = 2, 4
_CAP_SYS_ADMIN = 21


def may_mount() -> bool:
    """Say whether this process has the capability to mount in a container."""
    capabilities = Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0]
    return bool(int(capabilities, 16) & (1 << _CAP_SYS_ADMIN))


def placeholder_volumes(folder: SandboxFolder) -> SessionVolumes:
    """Name empty volumes in a sandbox's own folder, so that they are removed with it."""
    root = folder.root / "placeholder"
    return SessionVolumes(WorkspaceFolder(root), ProjectFolder(root))


def mount_volumes(first_pid: int, sandbox: Sandbox, flags: int = 0) -> None:
    """Mount its volumes in a running sandbox.

    No user's code may have run there, as it could move the targets.
    """
    assert sandbox.volumes
    mounts = [
        (each.source, each.target, "rw" if each.writable else "ro") for each in volume_mounts(sandbox.volumes)
    ]
    command = [sys.executable, "-I", "-S", live_mount.__file__, str(first_pid), sandbox.name, str(flags)]
    done = subprocess.run(
        [*command, *(str(word) for mount in mounts for word in mount)],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise HostError(f"Folders cannot be mounted into a running sandbox ({cause})")
