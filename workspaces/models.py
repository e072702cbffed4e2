"""Every subject's models in one place, where Django looks for them. Anything may read them."""

from workspaces.catalog.models import GalleryEntry, Image, MachineType
from workspaces.changes.models import Event
from workspaces.deployments.models import Deployment, Traffic, Version
from workspaces.fleet.models import Host, Installation
from workspaces.jobs.models import Curve, Job, Status, Worker
from workspaces.projects.models import Consent, GitKey, Membership, Project, Role, Secret, Variable, Workspace
from workspaces.quotas.models import Quota
from workspaces.reservations.models import Maintenance, Reservation
from workspaces.sessions.models import (
    Allocation,
    Endpoint,
    IpuHold,
    LogChunk,
    Placement,
    QueueEntry,
    Sample,
    Session,
    State,
)
from workspaces.storage.models import Download, Move, StorageTask, Volume
from workspaces.usage.models import DailyUsage, FleetSample, Total

__all__ = [
    "Allocation",
    "Consent",
    "Curve",
    "DailyUsage",
    "Deployment",
    "Download",
    "Endpoint",
    "Event",
    "FleetSample",
    "GalleryEntry",
    "GitKey",
    "Host",
    "Image",
    "Installation",
    "IpuHold",
    "Job",
    "LogChunk",
    "MachineType",
    "Maintenance",
    "Membership",
    "Move",
    "Placement",
    "Project",
    "QueueEntry",
    "Quota",
    "Reservation",
    "Role",
    "Sample",
    "Secret",
    "Session",
    "State",
    "Status",
    "StorageTask",
    "Total",
    "Traffic",
    "Variable",
    "Version",
    "Volume",
    "Worker",
    "Workspace",
]
