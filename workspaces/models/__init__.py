"""What is stored. Anything may read it; only `workspaces.lifecycle` changes it."""

from workspaces.models.catalog import Image, MachineType
from workspaces.models.event import Event
from workspaces.models.fleet import Host, Installation
from workspaces.models.project import Membership, Project, Quota
from workspaces.models.session import IpuHold, LogChunk, Session, State
from workspaces.models.storage import Chore, Move
from workspaces.models.workspace import Workspace

__all__ = [
    "Chore",
    "Event",
    "Host",
    "Image",
    "Installation",
    "IpuHold",
    "LogChunk",
    "MachineType",
    "Membership",
    "Move",
    "Project",
    "Quota",
    "Session",
    "State",
    "Workspace",
]
