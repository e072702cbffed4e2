"""Removes old builds that no workspace is pinned to. Builds are named `name:version` here."""

import os
import re
import shutil
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import docker
from docker.errors import APIError
from pydantic import BaseModel

from workspaces.agent.images.cache import DONE, builds_dir, downloads_dir, fingerprint, name_of
from workspaces.filesystem import write_atomically
from workspaces.paths import cache_dir

KEEP_UNUSED_SECONDS = 30 * 86400


class _Pins(BaseModel):
    """What one host needs. It is kept in the cache, so that it holds while that host is switched off."""

    machine: str
    host_dir: Path
    builds: set[str]

    @property
    def is_abandoned(self) -> bool:
        """Whether its folder is gone. That of a host in another container cannot be seen from here."""
        with suppress(PermissionError):
            return self.machine == socket.gethostname() and not self.host_dir.exists()
        return False


def cache_is_writable() -> bool:
    """Say whether this agent may prune. One with a read-only cache cannot record its pins, so it must not."""
    return os.access(cache_dir(), os.W_OK)


def share_pins(host_dir: Path, builds: Collection[str]) -> set[str]:
    """Record the builds that this host needs, and return those of all the hosts that use this cache."""
    folder = cache_dir() / "pins"
    folder.mkdir(exist_ok=True)
    own = _Pins(machine=socket.gethostname(), host_dir=host_dir, builds=set(builds))
    write_atomically(folder / f"{fingerprint(str(host_dir))}.json", own.model_dump_json())
    pinned: set[str] = set()
    for file in folder.glob("*.json"):
        with suppress(FileNotFoundError):
            if (pins := _Pins.model_validate_json(file.read_bytes())).is_abandoned:
                file.unlink()
            else:
                pinned |= pins.builds
    return pinned


def prune_folders(pinned: Collection[str]) -> None:
    """Remove built folders, but for the pinned, the lately used, each name's latest, and their layers."""
    last_used = {
        marker.parent.name: marker.stat().st_mtime for marker in builds_dir().glob(f"*-{'?' * 12}/{DONE}")
    }
    latest = {name_of(folder): folder for folder in sorted(last_used, key=last_used.__getitem__)}
    kept = {*latest.values(), *(build.replace(":", "-") for build in pinned)} & last_used.keys()
    kept |= {folder for folder, used in last_used.items() if not _is_old(used)}
    kept |= {layer for folder in kept for layer in _layers(folder, last_used)}
    for folder in last_used.keys() - kept:
        with suppress(FileNotFoundError):
            if _is_old(os.path.getmtime(marker := builds_dir() / folder / DONE)):  # unless taken up just now
                marker.unlink()
                shutil.rmtree(marker.parent, ignore_errors=True)
    _prune_downloads()


def _prune_downloads() -> None:
    """Remove the old packages that no build has. Until then, removing a build frees little."""
    installed = {record.stem for record in builds_dir().glob("*/conda-meta/*.json")}
    for package in downloads_dir().glob("*/"):
        with suppress(FileNotFoundError):  # another agent is at it too
            if package.name not in installed and _is_old(package.stat().st_mtime):
                Path(f"{package}.lock").unlink(missing_ok=True)  # first, as it vouches for the folder
                shutil.rmtree(package, ignore_errors=True)


def mounted_folders(api: docker.APIClient) -> set[str]:
    """List the built folders that any container has mounted. A deployment's may run for months."""
    sources = (Path(mount.get("Source", "")) for each in api.containers() for mount in each["Mounts"])
    return {source.name for source in sources if source.parent == builds_dir()}


def prune_images(api: docker.APIClient, pinned: Collection[str]) -> None:
    """Remove Docker images, but for the pinned, the young, each name's newest, and those with a container."""
    created = {
        tag.removeprefix("podbay/"): image["Created"]
        for image in api.images("podbay/*")
        for tag in image["RepoTags"] or []
        if re.fullmatch(r"podbay/[\w.-]+:[0-9a-f]{12}", tag)
    }
    newest = {build.partition(":")[0]: created[build] for build in sorted(created, key=created.__getitem__)}
    for build, at in created.items():
        if _is_old(at) and build not in pinned and at < newest[build.partition(":")[0]]:
            with suppress(APIError):  # it has a container
                api.remove_image(f"podbay/{build}")


def _layers(folder: str, among: Collection[str]) -> list[str]:
    """The folders that this one's scripts name. Release 0.1.0 did not list them, so it may be any."""
    listed = (builds_dir() / folder / DONE).read_text().split()
    possible = (f"{name_of(folder)}-conda", f"{name_of(folder)}-wheels")
    return listed or [other for other in among if name_of(other) in possible]


def _is_old(unix_seconds: float) -> bool:
    return unix_seconds < time.time() - KEEP_UNUSED_SECONDS
