"""Running as the sandboxes' uid when the agent is root, wherever root keeps Podbay's folders."""

import os
import stat
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.images.cache import Log, builds_dir
from workspaces.agent.runtimes.process import run_as_user
from workspaces.filesystem import make_folder


@dataclass(frozen=True)
class SandboxUser:
    """How to start a process as that user: words to put before its command, and keywords for `Popen`."""

    prefix: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        """Run a short command as that user."""
        return subprocess.run(
            [*self.prefix, *command], capture_output=True, text=True, timeout=20, cwd="/", **self.options
        )


def sandbox_user(config: HostConfig, log: Log) -> SandboxUser:
    """Find a way to run as the sandboxes' uid that reaches Podbay's folders, or raise `HostError`."""
    if os.geteuid() != 0:
        return SandboxUser()
    uid = config.sandbox_uid
    direct = SandboxUser(options={"user": uid, "group": uid, "extra_groups": []})
    folders = {
        builds_dir(): "PODBAY_CACHE_DIR",
        config.host_dir: "--data-dir or PODBAY_HOST_DIR",
        config.storage_dir: "PODBAY_HOST_STORAGE_DIR",
    }
    closed = {
        folder: blockers for folder in folders if (blockers := _closed_folders_on_the_way(folder, direct))
    }
    if not closed:
        return direct
    launcher = [sys.executable, "-I", "-S", run_as_user.__file__, str(uid)]
    only_parents = all(folder not in blockers for folder, blockers in closed.items())
    if only_parents and SandboxUser([*launcher, "--"]).run("/bin/true").returncode == 0:
        for folder in closed:
            if not folder.exists():
                make_folder(folder, 0o711)
        pairs = [str(path) for folder, blockers in closed.items() for path in (blockers[0], folder)]
        return SandboxUser([*launcher, *pairs, "--"])
    for folder, blockers in closed.items():
        for blocker in blockers:
            if not _let_through(blocker, uid, log):
                raise HostError(
                    f"Sessions run as uid {uid}, which cannot enter {blocker} on the way to {folder}. "
                    f"Run `chmod o+x {blocker}`, or choose another folder with {folders[folder]}."
                )
    return direct


def _closed_folders_on_the_way(folder: Path, user: SandboxUser) -> list[Path]:
    return [
        blocker
        for blocker in [*reversed(folder.parents), folder]
        if blocker.exists()
        and not blocker.stat().st_mode & stat.S_IXOTH
        and user.run("/bin/sh", "-c", 'test -x "$0"', blocker).returncode
    ]


def _let_through(folder: Path, uid: int, log: Log) -> bool:
    """Add an ACL entry that lets the uid pass through a folder, and not list it. Say whether that worked.

    It is for where root may not mount, as in most containers, and only for a temporary folder, such as
    `mktemp -d` makes. To open any other is the operator's decision.
    """
    attribute, mode = "system.posix_acl_access", folder.stat().st_mode
    if Path(tempfile.gettempdir()).resolve() not in folder.parents:
        return False
    nobody, group = 2**32 - 1, mode >> 3 & 7
    # Linux's format: a version, then (tag, permissions, id) for owner, user, group, mask and others.
    entries = [
        (1, mode >> 6 & 7, nobody),
        (2, 1, uid),
        (4, group, nobody),
        (16, group | 1, nobody),
        (32, mode & 7, nobody),
    ]
    try:
        if attribute not in os.listxattr(folder):
            acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
            os.setxattr(folder, attribute, acl)
            log(f"Let uid {uid}, which sessions run as, pass through {folder}")
            return True
        return struct.pack("<HHI", *entries[1]) in os.getxattr(folder, attribute) and bool(
            mode & stat.S_IXGRP
        )
    except OSError:
        return False
