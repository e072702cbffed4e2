"""A storage pool made of claims: one in each project's namespace, laid out as a local pool is.

An agent cannot mount them, so a keeper pod works on each.
"""

import errno
import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from workspaces import archives
from workspaces.agent.runtimes.base import Mount
from workspaces.agent.runtimes.kubernetes import keeper, manifests, pod_status
from workspaces.agent.runtimes.kubernetes.cluster import Cluster
from workspaces.agent.runtimes.kubernetes.keeper_pod import KeeperPod
from workspaces.agent.runtimes.kubernetes.links import Handler, LinkServer
from workspaces.agent.volumes.base import (
    Disk,
    Download,
    FreeSpace,
    ProjectUsage,
    SessionVolumes,
    Upload,
    VolumeId,
    VolumeStore,
)
from workspaces.agent.volumes.free_space import free_space_at
from workspaces.agent.volumes.local import LocalVolumeStore
from workspaces.filesystem import DiskUsage
from workspaces.protocol import Folder, Found, Home
from workspaces.protocol import kubernetes as labels

IDLE_SECONDS = 900
_OF_NO_MACHINE = -1  # a claim's `device`, so that it is never taken for the agent's own disk

T = TypeVar("T")


class ClaimVolumeStore(VolumeStore):
    """Passes each call on to the keeper of the volume's project."""

    def __init__(self, cluster: Cluster, links: LinkServer) -> None:
        self._cluster = cluster
        self._links = links
        self._config = cluster.host_config
        self._layout = LocalVolumeStore(self._config.model_copy(update={"host_storage_dir": keeper.ROOT}))
        self._copying = threading.Lock()
        self._keepers: dict[UUID, KeeperPod] = {}
        links.route("keepers", self._find_keeper)

    def pool_name(self) -> str:
        return self._config.host_storage_pool or self._cluster.config.release

    def free_space(self, project_id: UUID | None = None) -> FreeSpace:
        if project_id is None:  # the pool has no disk of its own
            return free_space_at(self._config.host_dir, self._config)
        space = self._ask(FreeSpace, project_id, "free_space")
        return replace(space, disk=Disk(f"the claim of project {project_id}", _OF_NO_MACHINE))

    def locate(self, volume: VolumeId, home: Home, *, has_outputs: bool) -> SessionVolumes:
        return self._layout.locate(volume, home, has_outputs=has_outputs)

    def prepare(self, volumes: SessionVolumes, home: Home, *, can_mount: bool) -> None:
        assert volumes.id
        self._keeper(volumes.id.project).call("prepare", volumes=volumes, home=home, can_mount=can_mount)

    def mounts(self, volumes: SessionVolumes) -> list[Mount]:
        """List what a session mounts, by paths within its project's claim."""
        assert volumes.id
        return self._ask(list[Mount], volumes.id.project, "mounts", volumes=volumes)

    def is_filled(self, volume: VolumeId) -> bool:
        return self._ask(bool, volume.project, "is_filled", volume=volume)

    def home_notice(self, volume: VolumeId) -> str:
        return self._ask(str, volume.project, "home_notice", volume=volume)

    def dismiss_home_notice(self, volume: VolumeId) -> None:
        self._keeper(volume.project).call("dismiss_home_notice", volume=volume)

    def collect_outputs(self, volume: VolumeId) -> list[str]:
        return self._ask(list[str], volume.project, "collect_outputs", volume=volume)

    def measure(self, volume: VolumeId) -> DiskUsage:
        return self._ask(DiskUsage, volume.project, "measure", volume=volume)

    def measure_project(self, project_id: UUID) -> ProjectUsage:
        return self._ask(ProjectUsage, project_id, "measure_project", project_id=project_id)

    def copy(
        self,
        source: VolumeId,
        target: VolumeId,
        folders: Sequence[Folder],
        home: Home,
        outputs_of: VolumeId | None = None,
    ) -> None:
        sender, receiver = self._keeper(source.project), self._keeper(target.project)
        what: dict[str, Any] = {"source": source, "folders": folders, "home": home, "outputs_of": outputs_of}

        def pass_on(blocks: Iterator[bytes]) -> None:
            receiver.call(
                "receive_copy",
                download=lambda: nullcontext(archives.reader(blocks)),
                target=target,
                home=home,
            )

        if sender is receiver:
            sender.call("copy", target=target, **what)
        elif not receiver.call("has", volume=target):
            with self._copying:  # two in opposite directions could each hold what the other waits for
                sender.call("send_copy", upload=pass_on, **what)

    def pack(self, volume: VolumeId, folder: Folder, title: str, upload: Upload) -> None:
        self._keeper(volume.project).call("pack", upload, volume=volume, folder=folder, title=title)

    def read(
        self, volume: VolumeId, folder: Folder, path: str, max_bytes: int | None, upload: Upload
    ) -> Found:
        arguments = {"volume": volume, "folder": folder, "path": path, "max_bytes": max_bytes}
        return self._ask(Found, volume.project, "read", upload=upload, **arguments)  # type: ignore[arg-type]

    def send(self, volume: VolumeId, move_id: UUID, upload: Upload) -> str:
        return self._ask(str, volume.project, "send", upload=upload, volume=volume, move_id=move_id)

    def receive(self, volume: VolumeId, move_id: UUID, digest: str, download: Download) -> None:
        self._keeper(volume.project).call(
            "receive", download=download, volume=volume, move_id=move_id, digest=digest
        )

    def clear(self, volume: VolumeId, folders: Sequence[Folder]) -> None:
        self._keeper(volume.project).call("clear", volume=volume, folders=folders)

    def remove_home(self, volume: VolumeId, home: Home) -> None:
        self._keeper(volume.project).call("remove_home", volume=volume, home=home)

    def purge_project(self, project_id: UUID) -> None:
        self._keeper(project_id).call("purge_project", project_id=project_id)

    def purge(self, volume: VolumeId) -> None:
        self._keeper(volume.project).call("purge", volume=volume)

    def dismiss_idle_keepers(self, idle_seconds: float = IDLE_SECONDS) -> None:
        """End the keepers that nothing has needed lately, and remove the pods of those that have ended."""
        for each in list(self._keepers.values()):
            each.dismiss_if_idle(idle_seconds)
        for pod in self._cluster.pods(
            {labels.ROLE: "files", labels.AGENT: manifests.agent_key(self._config)}
        ):
            if pod_status.has_ended(pod):
                self._cluster.delete_pod(pod, 1)

    def _keeper(self, project_id: UUID) -> KeeperPod:
        if project_id not in self._keepers:
            self._keepers.setdefault(project_id, KeeperPod(self._cluster, self._links, project_id))
        return self._keepers[project_id]

    def _find_keeper(self, run_name: str) -> Handler | None:
        found = self._keepers.get(UUID(run_name.partition(".")[0]))
        return found.accept if found and found.run_name == run_name else None

    def _ask(self, answer: type[T], project: UUID, method: str, **arguments: Any) -> T:
        """Make a call, and check its answer: whoever may exec in the namespace can change a keeper."""
        try:
            return TypeAdapter(answer).validate_python(self._keeper(project).call(method, **arguments))
        except ValidationError as error:
            raise OSError(
                errno.EIO, "The pod that keeps the project's files gave no proper answer"
            ) from error
