"""What is stored. Anything may read it; only `workspaces.lifecycle` changes it."""

from workspaces.models.catalog import GalleryEntry, Image, MachineType
from workspaces.models.event import Event
from workspaces.models.fleet import Host, Installation
from workspaces.models.job import Job, Status, Worker
from workspaces.models.project import Membership, Project, Quota, Role, Secret
from workspaces.models.session import IpuHold, LogChunk, Sample, Session, State
from workspaces.models.storage import Chore, Download, Move
from workspaces.models.workspace import Workspace

__all__ = [
    "Chore",
    "Download",
    "Event",
    "GalleryEntry",
    "Host",
    "Image",
    "Installation",
    "IpuHold",
    "Job",
    "LogChunk",
    "MachineType",
    "Membership",
    "Move",
    "Project",
    "Quota",
    "Role",
    "Sample",
    "Secret",
    "Session",
    "State",
    "Status",
    "Worker",
    "Workspace",
]
