"""The layout of a workspace's folder and of a project's, within a storage pool."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from workspaces.filesystem import Owner, chown_tree, make_folder, make_private_folder, remove_tree
from workspaces.protocol import Folder

# Every member finds these in their home folder, but they are the workspace's.
SHARED_IN_HOME = ("checkpoints", "datasets")


@dataclass(frozen=True)
class WorkspaceFolder:
    """A workspace's files. The agent owns `root`, so a sandbox cannot swap a folder in it for a symlink."""

    root: Path
    user: int = 0  # whose home folder `home` is

    @property
    def notebooks(self) -> Path:
        return self.root / "notebooks"

    @property
    def homes(self) -> Path:
        return self.root / "homes"

    @property
    def home(self) -> Path:
        return self.homes / str(self.user)

    @property
    def shared(self) -> list[Path]:
        return [self.root / name for name in SHARED_IN_HOME]

    @property
    def state(self) -> Path:
        """Holds the mark `filled`, apt's files in `system/`, and in `environments/` one for each image."""
        return self.root / "state"

    @property
    def outputs(self) -> Path:
        """What a job's worker leaves behind. No other workspace has it."""
        return self.root / "outputs"

    @property
    def executables(self) -> Path:
        """Stands in for the project's cache, in a participant's workspace."""
        return self.root / "executables"

    @property
    def is_filled(self) -> bool:
        return os.path.lexists(self.state / "filled")

    def create(self, owner: Owner, *, with_outputs: bool = False, with_executables: bool = False) -> None:
        """Make the folders that are missing, and give them to `owner`."""
        outputs = [self.outputs] if with_outputs else []
        executables = [self.executables] if with_executables else []
        _create(self.root, [self.notebooks, self.state, *self.shared, *outputs, *executables], owner)
        _create(self.homes, [self.home], owner)

    def clear(self, folders: Iterable[Folder]) -> None:
        """Remove these folders, where "home" stands for every member's."""
        for name in folders:
            remove_tree(self.root / name)
            if name == "home":
                remove_tree(self.homes)
            if name == "state":
                remove_tree(self.executables)


@dataclass(frozen=True)
class ProjectFolder:
    """What a project's workspaces and jobs share."""

    root: Path

    @property
    def storage(self) -> Path:
        return self.root / "storage"

    @property
    def executables(self) -> Path:
        return self.root / "executables"

    @property
    def environment_cache(self) -> Path:
        return self.root / "environment-cache"

    def create(self, owner: Owner) -> None:
        """Make the folders that are missing, and give them to `owner`."""
        _create(self.root, [self.storage, self.executables, self.environment_cache], owner)


def _create(root: Path, folders: list[Path], owner: Owner) -> None:
    make_private_folder(root, owner)
    for folder in folders:
        if folder.is_symlink():
            raise OSError(f"{folder} is a symbolic link")
        if not folder.exists():
            make_folder(folder, 0o755, owner)
        if folder.stat().st_uid != owner[0]:  # imported, restored, or from another sandbox uid
            chown_tree(folder, owner)
