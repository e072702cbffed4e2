"""A storage pool: the folder that holds the lasting files of workspaces and projects."""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from workspaces.agent.config import HostConfig
from workspaces.filesystem import Owner, hand_over, make_folder, remove_tree
from workspaces.protocol import Folder

# Every member finds these in their home folder, but they are the workspace's.
SHARED_IN_HOME = ("checkpoints", "datasets")


@dataclass(frozen=True)
class WorkspaceFolder:
    """The agent owns `root`, so a sandbox cannot swap one of the folders in it for a symlink."""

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
        """Holds the mark `filled`, and in `environments/` a virtual environment for each image."""
        return self.root / "state"

    @property
    def outputs(self) -> Path:
        """Only a job's worker has it."""
        return self.root / "outputs"

    @property
    def is_filled(self) -> bool:
        return os.path.lexists(self.state / "filled")

    def create(self, owner: Owner, *, with_outputs: bool = False) -> None:
        outputs = [self.outputs] if with_outputs else []
        _create(self.root, [self.notebooks, self.state, *self.shared, *outputs], owner)
        _create(self.homes, [self.home], owner)

    def clear(self, folders: Iterable[Folder]) -> None:
        for name in folders:
            remove_tree(self.root / name)
            if name == "home":
                remove_tree(self.homes)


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

    def create(self, owner: Owner) -> None:
        _create(self.root, [self.storage, self.executables], owner)


def _create(root: Path, folders: list[Path], owner: Owner) -> None:
    # Root's sandboxes get in by their group. An ordinary user's group may hold other people.
    make_folder(root, 0o750 if os.geteuid() == 0 else 0o700, (0, owner[1]))
    for folder in folders:
        if folder.is_symlink():
            raise OSError(f"{folder} is a symbolic link")
        if not folder.exists():
            make_folder(folder, 0o755, owner)
        if folder.stat().st_uid != owner[0]:  # imported, restored, or from another sandbox uid
            hand_over(folder, owner)


class StoragePool:
    def __init__(self, config: HostConfig) -> None:
        self.root = config.storage_dir
        if not self.root.is_dir():
            make_folder(self.root, 0o711)
        self.name = config.host_storage_pool or self._own_name()

    def workspace(self, workspace_id: UUID, user: int = 0) -> WorkspaceFolder:
        return WorkspaceFolder(self.root / str(workspace_id), user)

    def project(self, project_id: UUID) -> ProjectFolder:
        return ProjectFolder(self.root / f"project-{project_id}")

    def purge(self, workspace_id: UUID) -> None:
        """Remove a workspace's files, and whatever a move left beside them."""
        for folder in self.root.glob(f"{workspace_id}*"):
            remove_tree(folder)

    def _own_name(self) -> str:
        file = self.root / "pool-id"
        if not file.exists():
            name = f"pool-{secrets.token_hex(6)}"
            draft = self.root / f".{name}"
            draft.write_text(f"{name}\n")
            with suppress(FileExistsError):  # of hosts that share the folder and start together, one wins
                os.link(draft, file)
            draft.unlink()
        return file.read_text().strip()
