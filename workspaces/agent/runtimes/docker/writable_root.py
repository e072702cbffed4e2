"""A container's own layer, which its user may write to: opens it, and measures it for the quota."""

import io
import os
import tarfile
from pathlib import Path

import docker

from workspaces.agent.images.base import Image
from workspaces.filesystem import DiskUsage, disk_usage

GROUP = 61000  # which may change the system's files; images/base/open_root.sh names it too
_WRITABLE, _STICKY = 0o775, 0o1775


def open_folders(api: docker.APIClient, container: str, image: Image) -> None:
    """Let the group make folders in /, whose mode no image can set, and write in a custom image's folders.

    The engine does this before the container starts, so nothing of the image runs as root.
    """
    modes = dict.fromkeys(image.custom.folders if image.custom else [], _WRITABLE)
    modes |= dict.fromkeys(("/", "/opt"), _STICKY)  # so that the toolkit's folder cannot be renamed
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for folder, mode in modes.items():
            entry = tarfile.TarInfo(folder)
            entry.type, entry.mode, entry.gid = tarfile.DIRTYPE, mode, GROUP
            archive.addfile(entry)
    api.put_archive(container, "/", content.getvalue())


def measure(api: docker.APIClient, container: str) -> DiskUsage:
    """Measure the layer. The engine is asked only if the agent cannot look, as it may take seconds."""
    driver = api.inspect_container(container).get("GraphDriver") or {}
    if (layer := (driver.get("Data") or {}).get("UpperDir")) and os.access(layer, os.R_OK):
        return disk_usage(Path(layer))
    listed = api.containers(all=True, size=True, filters={"name": container})
    return DiskUsage(bytes=sum(each.get("SizeRw") or 0 for each in listed), inodes=0)
