"""What the control plane and an agent say to each other. `sandbox` has what an agent and a sandbox say.

Every few seconds, and whenever it is woken or something changes, an agent posts a `Report` of all that it
sees to `SYNC_PATH`, with its host token as a bearer token. The answer is `Orders`: all that should be. Both
are complete pictures, so one that is lost or repeated changes nothing.
"""

from workspaces.protocol.common import (
    MAX_LOG,
    MAX_LOG_CHUNK,
    SHARED_MEMORY_BYTES,
    SYNC_PATH,
    TRANSFER_PATH,
    VERSION,
    WORKING_FOLDERS,
    EndReason,
    Folder,
    Phase,
    Sentence,
    Slug,
    Step,
)
from workspaces.protocol.orders import (
    Author,
    CheckOrder,
    Command,
    GitCredential,
    Home,
    Orders,
    Partition,
    SessionOrder,
    SessionSpec,
    Source,
    StorageTaskOrder,
)
from workspaces.protocol.reports import (
    CheckReport,
    Endpoint,
    HostFacts,
    LogChunk,
    ProjectReading,
    Report,
    SessionReport,
    StorageTaskReport,
    Usage,
)

__all__ = [
    "MAX_LOG",
    "MAX_LOG_CHUNK",
    "SHARED_MEMORY_BYTES",
    "SYNC_PATH",
    "TRANSFER_PATH",
    "VERSION",
    "WORKING_FOLDERS",
    "Author",
    "CheckOrder",
    "CheckReport",
    "Command",
    "EndReason",
    "Endpoint",
    "Folder",
    "GitCredential",
    "Home",
    "HostFacts",
    "LogChunk",
    "Orders",
    "Partition",
    "Phase",
    "ProjectReading",
    "Report",
    "Sentence",
    "SessionOrder",
    "SessionReport",
    "SessionSpec",
    "Slug",
    "Source",
    "Step",
    "StorageTaskOrder",
    "StorageTaskReport",
    "Usage",
]
