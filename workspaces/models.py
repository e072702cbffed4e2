"""What is stored. Anything may read it; only its own subject changes it."""

from workspaces.catalog.models import GalleryEntry, Image, MachineType
from workspaces.changes.models import Event
from workspaces.fleet.models import Host, Installation
from workspaces.jobs.models import Job, Status, Worker
from workspaces.projects.models import Membership, Project, Quota, Role, Secret
from workspaces.projects.workspace_model import Workspace
from workspaces.sessions.models import IpuHold, LogChunk, Sample, Session, State
from workspaces.storage.models import Chore, Download, Move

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
