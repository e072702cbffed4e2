"""A storage pool in a folder of the host, which may be a network disk that several hosts share."""

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO
from uuid import UUID

from workspaces import archives
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.volumes import homes, reading
from workspaces.agent.volumes.base import (
    Download,
    FreeSpace,
    ProjectUsage,
    SessionVolumes,
    Upload,
    VolumeId,
    VolumeStore,
)
from workspaces.agent.volumes.folders import ProjectFolder, WorkspaceFolder
from workspaces.agent.volumes.free_space import free_space_at
from workspaces.filesystem import DiskUsage, disk_usage, make_folder, remove_tree, sync_disk
from workspaces.protocol import Folder, Found, Home

_COPIED_HOME = "own-home"  # where a person's home arrives in a copy, before it is put in its place
_COPIED_OUTPUTS = "run-outputs"  # likewise


class LocalVolumeStore(VolumeStore):
    """Keeps a folder for each workspace and each project. `folders` has the layout of each."""

    def __init__(self, config: HostConfig) -> None:
        self._config = config
        self._root = config.storage_dir

    def pool_name(self) -> str:
        if not self._root.is_dir():
            make_folder(self._root, 0o711)
        return self._config.host_storage_pool or self._generated_name()

    def free_space(self, project_id: UUID | None = None) -> FreeSpace:
        return free_space_at(self._root, self._config)

    def locate(self, volume: VolumeId, home: Home, *, has_outputs: bool) -> SessionVolumes:
        return SessionVolumes(
            self._workspace(volume, home.user), self._project(volume.project), volume, has_outputs
        )

    def prepare(self, volumes: SessionVolumes, home: Home, *, can_mount: bool) -> None:
        owner = self._config.sandbox_owner
        homes.make_common_home_personal(volumes.workspace, home)
        volumes.workspace.create(
            owner, with_outputs=volumes.has_outputs, with_executables=volumes.of_participant
        )
        homes.attach_shared_folders(volumes.workspace, owner, as_links=not can_mount)
        volumes.project.create(owner)

    def is_filled(self, volume: VolumeId) -> bool:
        return self._workspace(volume).is_filled

    def home_notice(self, volume: VolumeId) -> str:
        return homes.set_aside_notice(self._workspace(volume))

    def dismiss_home_notice(self, volume: VolumeId) -> None:
        homes.dismiss_notice(self._workspace(volume))

    def collect_outputs(self, volume: VolumeId) -> list[str]:
        outputs = self._workspace(volume).outputs
        with suppress(OSError):  # it was used
            (outputs / "checkpoints").rmdir()
        try:
            return sorted(os.listdir(outputs))
        except OSError:  # the sandbox never ran, or has made the folder unreadable
            return []

    def measure(self, volume: VolumeId) -> DiskUsage:
        return disk_usage(self._workspace(volume).root)

    def measure_project(self, project_id: UUID) -> ProjectUsage:
        project = self._project(project_id)
        return ProjectUsage(disk_usage(project.root), has_files=any(project.storage.glob("*")))

    def copy(
        self,
        source: VolumeId,
        target: VolumeId,
        folders: Sequence[Folder],
        home: Home,
        outputs_of: VolumeId | None = None,
    ) -> None:
        def receive(blocks: Iterator[bytes]) -> None:
            self.receive_copy(target, home, lambda: nullcontext(archives.reader(blocks)))

        if not self.has(target):  # or an earlier call has finished
            self.send_copy(source, folders, home, outputs_of, receive)

    def has(self, volume: VolumeId) -> bool:
        return self._workspace(volume).root.exists()

    def send_copy(
        self,
        source: VolumeId,
        folders: Sequence[Folder],
        home: Home,
        outputs_of: VolumeId | None,
        upload: Upload,
    ) -> None:
        """Do the first half of `copy`, whose second half may be another store's."""
        original = self._workspace(source, home.user)
        if not original.root.is_dir():
            raise HostError(f"the original's folder is not in {self._root}, which may not be mounted")
        names_in_copy = {original.root / name: str(name) for name in folders}
        if "home" in folders:
            names_in_copy[original.home] = _COPIED_HOME
        if outputs_of:
            names_in_copy[self._workspace(outputs_of).outputs] = _COPIED_OUTPUTS

        def add_folders(packer: archives.Packer) -> None:
            for folder, name in names_in_copy.items():
                if folder.exists():
                    packer.add(folder, name)

        with archives.packed_blocks(add_folders) as blocks:
            upload(blocks)

    def receive_copy(self, target: VolumeId, home: Home, download: Download) -> None:
        """Do the second half of `copy`."""
        root = self._workspace(target).root
        with _incoming_folder(root) as incoming:
            with download() as stream:
                self._unpack(stream, incoming)
            _keep_only_own_home(WorkspaceFolder(incoming, home.user), home)
            _put_outputs_among_files(WorkspaceFolder(incoming))
            sync_disk(incoming)
            incoming.rename(root)

    def pack(self, volume: VolumeId, folder: Folder, title: str, upload: Upload) -> None:
        path = self._workspace(volume).root / folder
        if not path.exists():
            raise HostError("there are no such files on the host")
        with archives.packed_blocks(lambda packer: packer.add(path, title)) as blocks:
            upload(blocks)

    def read(
        self, volume: VolumeId, folder: Folder, path: str, max_bytes: int | None, upload: Upload
    ) -> Found:
        return reading.send_path(self._workspace(volume).root / folder, path, max_bytes, upload)

    def send(self, volume: VolumeId, move_id: UUID, upload: Upload) -> str:
        root = self._workspace(volume).root
        if not root.is_dir():
            raise HostError(f"its folder is not in {self._root}, which may not be mounted")
        for earlier in self._root.glob(f"{root.name}.leaving-*"):
            earlier.unlink(missing_ok=True)
        _leaving_mark(root, move_id).touch()
        with archives.packed_blocks(lambda packer: packer.add_contents(root)) as blocks:
            upload(blocks)
        return archives.tree_digest(root)

    def receive(self, volume: VolumeId, move_id: UUID, digest: str, download: Download) -> None:
        root = self._workspace(volume).root
        if _leaving_mark(root, move_id).exists():
            raise HostError(
                "the two pools are one folder, so their hosts need the same PODBAY_HOST_STORAGE_POOL"
            )
        if root.exists() and archives.tree_digest(root) == digest:
            return
        with _incoming_folder(root) as incoming:
            with download() as stream:
                self._unpack(stream, incoming)
            if archives.tree_digest(incoming) != digest:
                raise HostError("the files that arrived differ from those that were sent")
            sync_disk(incoming)  # the other copy is removed on the strength of this one
            if root.exists():  # only an explicit delete removes files, even an outdated copy
                root.rename(root.with_suffix(f".replaced-{time.time_ns()}"))
            incoming.rename(root)

    def clear(self, volume: VolumeId, folders: Sequence[Folder]) -> None:
        self._workspace(volume).clear(folders)

    def remove_home(self, volume: VolumeId, home: Home) -> None:
        workspace = self._workspace(volume, home.user)
        if workspace.root.is_dir():
            homes.make_common_home_personal(workspace, home)
            remove_tree(workspace.home)

    def purge_project(self, project_id: UUID) -> None:
        remove_tree(self._project(project_id).root)

    def purge(self, volume: VolumeId) -> None:
        for path in self._root.glob(f"{volume.workspace}*"):
            remove_tree(path)

    def _workspace(self, volume: VolumeId, user: int = 0) -> WorkspaceFolder:
        return WorkspaceFolder(self._root / str(volume.workspace), user)

    def _project(self, project_id: UUID) -> ProjectFolder:
        return ProjectFolder(self._root / f"project-{project_id}")

    def _unpack(self, stream: IO[bytes], folder: Path) -> None:
        with archives.open_stream(stream) as archive:
            archives.unpack(archive, folder, check_room=self._require_room)
        stream.read()  # its padding, after which a failure of the sender's shows

    def _require_room(self) -> None:
        space = self.free_space()
        if space.bytes.is_low or space.inodes.is_low:
            raise HostError("the host's disk is full")

    def _generated_name(self) -> str:
        file = self._root / "pool-id"
        if not file.exists():
            name = f"pool-{secrets.token_hex(6)}"
            draft = self._root / f".{name}"
            draft.write_text(f"{name}\n")
            with suppress(FileExistsError):  # of hosts that share the folder and start together, one wins
                os.link(draft, file)
            draft.unlink()
        return file.read_text().strip()


def _leaving_mark(root: Path, move_id: UUID) -> Path:
    """Name the file that tells the original from a copy, for the move will remove what lies beside it."""
    return root.with_suffix(f".leaving-{move_id}")


def _keep_only_own_home(copy: WorkspaceFolder, home: Home) -> None:
    """Leave a copy with one person's home. The original may be running, so a common home is split up here."""
    homes.make_common_home_personal(copy, home)
    remove_tree(copy.root / homes.SET_ASIDE)
    if home.common_goes_to != home.user:
        remove_tree(copy.homes)
    if (own := copy.root / _COPIED_HOME).exists():
        copy.homes.mkdir(mode=0o700, exist_ok=True)
        own.rename(copy.home)


def _put_outputs_among_files(copy: WorkspaceFolder) -> None:
    if (outputs := copy.root / _COPIED_OUTPUTS).exists():
        remove_tree(copy.notebooks / "outputs")
        copy.notebooks.mkdir(exist_ok=True)
        outputs.rename(copy.notebooks / "outputs")


@contextmanager
def _incoming_folder(root: Path) -> Iterator[Path]:
    """Make an empty folder beside `root`, and remove it afterwards unless it has been renamed."""
    incoming = root.with_suffix(".incoming")
    remove_tree(incoming)
    incoming.mkdir(mode=0o700)
    try:
        yield incoming
    finally:
        remove_tree(incoming)
