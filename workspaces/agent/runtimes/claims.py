"""Gives a running sandbox its workspace's folders."""

import subprocess
import sys
from pathlib import Path

from workspaces.agent.errors import HostError
from workspaces.agent.runtimes import live_mount
from workspaces.agent.runtimes.base import Sandbox

NOSUID_NODEV = 2 | 4
_CAP_SYS_ADMIN = 21


def may_mount() -> bool:
    capabilities = Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0]
    return bool(int(capabilities, 16) >> _CAP_SYS_ADMIN & 1)


def mount_workspace(first_pid: int, sandbox: Sandbox, flags: int = 0) -> None:
    """Only for a sandbox in which no user's code has run, as its mount points are trusted."""
    paths = [path for mount in sandbox.workspace_mounts() for path in (mount.source, mount.target)]
    command = [sys.executable, "-I", "-S", live_mount.__file__, str(first_pid), sandbox.name, str(flags)]
    done = subprocess.run([*command, *paths], capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise HostError(f"Folders cannot be mounted into a running sandbox ({cause})")
