"""A container's own layer, which its user may write to: opens it, and measures it for the quota."""

import io
import os
import tarfile
from contextlib import suppress
from pathlib import Path

import docker
from docker.errors import APIError

from workspaces.agent.channel.files import TOP_IS_OPEN
from workspaces.agent.runtimes.base import SYSTEM_GROUP
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.filesystem import DiskUsage, disk_usage, write_atomically

_WRITABLE, _STICKY = 0o775, 0o1775


def top_mode(engine: Engine, gid: int) -> str:
    """Choose the mode that opens / to a sandbox of this group.

    While root's group has any right there, Linux asks fuse-overlayfs for the ACL of / in every lookup.
    """
    return "1707" if engine.info().get("Driver") == "fuse-overlayfs" and gid != 0 else "1777"


def open_top(api: docker.APIClient, container: str, control: Path, mode: str) -> None:
    """Let anyone make folders in the / of one of Podbay's own images. No image can set that mode itself.

    This takes a command as root. The set-up waits for the mark, so no user's code can have replaced chmod.
    """
    if not (control / TOP_IS_OPEN).exists():
        with suppress(APIError):  # it has exited, which the next look at it finds
            api.exec_start(api.exec_create(container, ["/bin/chmod", mode, "/"], user="0")["Id"])
        write_atomically(control / TOP_IS_OPEN, "")


def open_folders(api: docker.APIClient, container: str, folders: list[str]) -> None:
    """Let the group write in a custom image's folders. The newest engines leave / itself as it is.

    The engine does this before the container starts, so nothing of a stranger's image runs as root.
    """
    modes = dict.fromkeys(folders, _WRITABLE)
    modes |= dict.fromkeys(("/", "/opt"), _STICKY)  # so that the toolkit's folder cannot be renamed
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for folder, mode in modes.items():
            entry = tarfile.TarInfo(folder)
            entry.type, entry.mode, entry.gid = tarfile.DIRTYPE, mode, SYSTEM_GROUP
            archive.addfile(entry)
    api.put_archive(container, "/", content.getvalue())


def measure(api: docker.APIClient, container: str) -> DiskUsage:
    """Measure the layer. The engine is asked only if the agent cannot look, as it may take seconds."""
    driver = api.inspect_container(container).get("GraphDriver") or {}
    if (layer := (driver.get("Data") or {}).get("UpperDir")) and os.access(layer, os.R_OK):
        return disk_usage(Path(layer))
    listed = api.containers(all=True, size=True, filters={"name": container})
    return DiskUsage(bytes=sum(each.get("SizeRw") or 0 for each in listed), inodes=0)
