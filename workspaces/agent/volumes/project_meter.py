"""Measures a project's shared files once for all of its sessions on this host."""

import threading
import time
from dataclasses import dataclass
from uuid import UUID
from weakref import WeakValueDictionary

from workspaces.agent.volumes.base import VolumeStore
from workspaces.filesystem import DiskUsage


@dataclass(frozen=True)
class ProjectMeasurement:
    began: float  # Unix seconds
    usage: DiskUsage
    has_files: bool


class ProjectMeter:
    """Remembers one project's latest measurement."""

    def __init__(self, volumes: VolumeStore, project_id: UUID) -> None:
        self._volumes = volumes
        self._project_id = project_id
        self._lock = threading.Lock()
        self._latest: ProjectMeasurement | None = None

    def measured_since(self, unix_seconds: float) -> ProjectMeasurement:
        """Give a measurement that began at that moment or later, and make one if there is none."""
        with self._lock:
            if self._latest is None or self._latest.began < unix_seconds:
                began = time.time()
                found = self._volumes.measure_project(self._project_id)
                self._latest = ProjectMeasurement(began, found.usage, found.has_files)
            return self._latest


class ProjectMeters:
    """Keeps each project's meter for as long as a session holds it."""

    def __init__(self, volumes: VolumeStore) -> None:
        self._volumes = volumes
        self._meters: WeakValueDictionary[UUID, ProjectMeter] = WeakValueDictionary()

    def of(self, project_id: UUID) -> ProjectMeter:
        """Give the meter that the project's sessions share."""
        return self._meters.setdefault(project_id, ProjectMeter(self._volumes, project_id))
