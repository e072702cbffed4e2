"""Running as the sandboxes' uid, when the agent is root."""

import os
import subprocess
from pathlib import Path
from typing import Any

from workspaces.host.config import HostConfig
from workspaces.host.errors import HostError


def as_sandbox_user(config: HostConfig) -> dict[str, Any]:
    """Keywords for `subprocess.Popen`."""
    uid, gid = config.sandbox_owner
    return {"user": uid, "group": gid, "extra_groups": []} if os.geteuid() == 0 else {}


def require_reachable(config: HostConfig, folder: Path, setting: str) -> None:
    """Process sandboxes open their folders by path, so their uid must be let through every parent."""
    if os.geteuid() != 0:
        return
    for step in [*reversed(folder.parents), folder]:
        if step.exists() and not step.stat().st_mode & 0o001 and not _can_enter(config, step):
            raise HostError(
                f"Sessions run as uid {config.sandbox_uid}, which cannot enter {step} on the way to "
                f"{folder}. Run `chmod o+x {step}`, or choose another folder with {setting}."
            )


def _can_enter(config: HostConfig, folder: Path) -> bool:
    return (
        subprocess.run(["/bin/sh", "-c", 'test -x "$0"', folder], **as_sandbox_user(config)).returncode == 0
    )
