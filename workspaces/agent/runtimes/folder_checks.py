"""Tries in a host's folders what every session's start does there."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.images.cache import builds_dir
from workspaces.filesystem import DISK_FULL_ERRORS, Owner, make_folder, make_private_folder, remove_tree


@contextmanager
def trial_folder(parent: Path, owner: Owner) -> Iterator[Path]:
    """Make a temporary folder of the sandboxes' inside one of the agent's, as a workspace has them."""
    if not parent.is_dir():
        make_folder(parent, 0o711)
    root = Path(tempfile.mkdtemp(prefix=".trial-", dir=parent))
    try:
        make_private_folder(root, owner)
        make_folder(root / "files", 0o755, owner)
        yield root / "files"
    finally:
        remove_tree(root)


def check_folders(config: HostConfig) -> None:
    """Raise `HostError` if no session could start with these folders."""
    places = {config.host_dir: "--data-dir or PODBAY_HOST_DIR", config.storage_dir: "PODBAY_HOST_STORAGE_DIR"}
    for folder, setting in places.items():
        try:
            with trial_folder(folder, config.sandbox_owner):
                pass
        except OSError as error:
            # An agent must start on a full disk, since it is what deletes workspaces.
            if error.errno not in DISK_FULL_ERRORS:
                raise _unusable(folder, setting, error, config.sandbox_owner) from error
    if os.statvfs(builds_dir()).f_flag & os.ST_NOEXEC:
        raise HostError(
            f"Jupyter is kept in {builds_dir()}, whose file system is mounted noexec. "
            "Set PODBAY_CACHE_DIR to a folder on another."
        )


def _unusable(folder: Path, setting: str, error: OSError, owner: Owner) -> HostError:
    if os.geteuid() == 0 and error.errno in (errno.EPERM, errno.EACCES, errno.EINVAL):
        return HostError(
            f"Root cannot make a folder for uid {owner[0]} in {folder} ({error.strerror}), as on NFS with "
            "root squashed. Export it with no_root_squash, run the agent as the ordinary user who owns it, "
            f"or choose another folder with {setting}."
        )
    return HostError(
        f"{folder} cannot be written ({error.strerror}). "
        f"Use the account that owns it, or choose another folder with {setting}."
    )
