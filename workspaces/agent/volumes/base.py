"""The interface through which the agent makes, measures, copies and removes lasting files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple
from uuid import UUID

from workspaces.agent.volumes.folders import ProjectFolder, WorkspaceFolder
from workspaces.disks import Room
from workspaces.filesystem import DiskUsage
from workspaces.protocol import Folder, Found, Home, SessionSpec

# The two ends of a tar stream. If the archive cannot be made whole, reading its blocks raises.
Upload = Callable[[Iterator[bytes]], None]
Download = Callable[[], AbstractContextManager[IO[bytes]]]


class VolumeId(NamedTuple):
    """Names a workspace's files. A store may keep each project's apart."""

    workspace: UUID
    project: UUID

    @classmethod
    def of(cls, spec: SessionSpec) -> "VolumeId":
        return cls(spec.workspace_id, spec.project_id)


@dataclass(frozen=True)
class SessionVolumes:
    """Where the files are that one session mounts. Only a store and its runtime look inside."""

    workspace: WorkspaceFolder
    project: ProjectFolder
    id: VolumeId | None = None  # a warm sandbox's placeholders have none
    has_outputs: bool = False  # as a job's worker has
    of_participant: bool = False  # so it writes nothing that the project's other sessions read

    @property
    def executables(self) -> Path:
        return (self.workspace if self.of_participant else self.project).executables


@dataclass(frozen=True)
class ProjectUsage:
    """What a project's shared files take."""

    usage: DiskUsage
    has_files: bool  # in /storage, beside its cache


class Disk(NamedTuple):
    """A file system."""

    name: str  # by which an operator can find it
    device: int  # its `st_dev` on this machine, which tells whether two are the same


@dataclass(frozen=True)
class FreeSpace:
    """What one disk has left."""

    disk: Disk
    bytes: Room
    inodes: Room


class VolumeStore(ABC):
    """A storage pool: the files of workspaces and projects, which outlast their sessions.

    Every call is safe to repeat, also after a crash in the middle of it. Those that change files are made
    only while the workspace has no sandbox. None follows a symlink that a sandbox has made. A failure is a
    `HostError` or an `OSError`.
    """

    @abstractmethod
    def pool_name(self) -> str:
        """Name the pool. Hosts that give the same name see the same files."""

    @abstractmethod
    def free_space(self, project_id: UUID | None = None) -> FreeSpace:
        """Say what a project's disk has left, or the pool's. On a network disk this may hang."""

    # For a session

    @abstractmethod
    def locate(self, volume: VolumeId, home: Home, *, has_outputs: bool) -> SessionVolumes:
        """Say where a session's files are, or will be, and touch nothing."""

    @abstractmethod
    def prepare(self, volumes: SessionVolumes, home: Home, *, can_mount: bool) -> None:
        """Make the folders that are missing, and give them to the sandboxes' user.

        For a runtime that cannot mount, links put the workspace's shared folders in the home folder.
        """

    @abstractmethod
    def is_filled(self, volume: VolumeId) -> bool:
        """Say whether a sandbox has fetched the workspace's source."""

    @abstractmethod
    def home_notice(self, volume: VolumeId) -> str:
        """Give the warning, if one is due, that `prepare` took credentials out of a home that was shared."""

    @abstractmethod
    def dismiss_home_notice(self, volume: VolumeId) -> None:
        """Note that the workspace's owner has had that warning."""

    @abstractmethod
    def collect_outputs(self, volume: VolumeId) -> list[str]:
        """List the top of a job's /outputs in order, after removing `checkpoints` if it is empty."""

    @abstractmethod
    def measure(self, volume: VolumeId) -> DiskUsage:
        """Measure a workspace's files, with every member's home."""

    @abstractmethod
    def measure_project(self, project_id: UUID) -> ProjectUsage:
        """Measure what a project's workspaces share."""

    # For storage tasks

    @abstractmethod
    def copy(
        self,
        source: VolumeId,
        target: VolumeId,
        folders: Sequence[Folder],
        home: Home,
        outputs_of: VolumeId | None = None,
    ) -> None:
        """Make a workspace from folders of another, which may be running. It appears whole or not at all.

        "home" stands for the home of `home.user` alone. The /outputs of `outputs_of`, a job's worker in the
        source's project, take the place of the folder `outputs` among the copy's files.
        """

    @abstractmethod
    def pack(self, volume: VolumeId, folder: Folder, title: str, upload: Upload) -> None:
        """Send one folder, renamed `title`, as a tar stream. It needs no room on the disk."""

    @abstractmethod
    def read(
        self, volume: VolumeId, folder: Folder, path: str, max_bytes: int | None, upload: Upload
    ) -> Found:
        """Send the file at a path below `folder`, or a folder's `Listing` as JSON, and say what was there."""

    @abstractmethod
    def send(self, volume: VolumeId, move_id: UUID, upload: Upload) -> str:
        """Send a whole workspace to another pool as a tar stream, and return its digest. The files stay."""

    @abstractmethod
    def receive(self, volume: VolumeId, move_id: UUID, digest: str, download: Download) -> None:
        """Take in what another pool sent, if it has `digest`. An outdated copy is set aside, not removed."""

    @abstractmethod
    def clear(self, volume: VolumeId, folders: Sequence[Folder]) -> None:
        """Remove some of a workspace's folders. "home" stands for every member's."""

    @abstractmethod
    def remove_home(self, volume: VolumeId, home: Home) -> None:
        """Remove one person's home folder."""

    @abstractmethod
    def purge_project(self, project_id: UUID) -> None:
        """Remove what a project's workspaces shared."""

    @abstractmethod
    def purge(self, volume: VolumeId) -> None:
        """Remove all of a workspace's files, and whatever a move left beside them."""
