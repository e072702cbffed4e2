"""The operator's data sets and precompiled executables, which every sandbox sees read-only."""

import os
from dataclasses import dataclass
from pathlib import Path

from workspaces.agent.config import HostConfig


@dataclass(frozen=True)
class PublicFolders:
    """The two folders, as they were when they were found."""

    datasets: Path | None = None
    precompiled: Path | None = None
    # A sandbox goes on seeing the folder that it was given, even after another is mounted over it.
    identities: tuple[tuple[int, int], ...] = ()


class DatasetsMissing(Exception):
    """The folder of data sets is absent or empty, as a mount point is before its mount."""


def find(config: HostConfig) -> PublicFolders:
    """Find the folders, or raise `DatasetsMissing`.

    Absent executables only make a session compile for itself.
    """
    datasets, precompiled = config.host_datasets_dir, config.host_executables_dir
    if datasets and not _has_entries(datasets):
        raise DatasetsMissing(f"The data sets are not at {datasets} on the host")
    precompiled = precompiled if precompiled and precompiled.is_dir() else None
    found = [folder.stat() for folder in (datasets, precompiled) if folder]
    return PublicFolders(datasets, precompiled, tuple((each.st_dev, each.st_ino) for each in found))


def _has_entries(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError:
        return False
