"""The version, the limits and the types that all messages share."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

VERSION = 5
SYNC_PATH = "/host/v1/sync"
TRANSFER_PATH = "/host/v1/transfers/{id}"
MAX_LOG_CHUNK = 64_000
MAX_LOG = 1_000_000
MAX_LISTED = 10_000
MAX_WARM_SANDBOXES = 64
SHARED_MEMORY_BYTES = 8 * 2**30


def _storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses and a sandbox may print."""
    return text.replace("\0", "\ufffd")


Text = Annotated[str, AfterValidator(_storable)]
Sentence = Annotated[str, AfterValidator(lambda text: _storable(text)[:1000])]
Slug = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Folder = Literal["notebooks", "checkpoints", "datasets", "home", "state", "outputs"]
WORKING_FOLDERS: list[Folder] = ["notebooks", "checkpoints", "datasets", "home", "state"]


class EndReason(StrEnum):
    """Why a session ended."""

    USER = "user"
    ADMIN = "admin"
    TIME_LIMIT = "time_limit"
    IDLE = "idle"
    UNCLAIMED = "unclaimed"
    OUT_OF_MEMORY = "out_of_memory"
    DISK_QUOTA = "disk_quota"
    DISK_FULL = "disk_full"
    HOST_LOST = "host_lost"
    SETUP_FAILED = "setup_failed"
    EXITED = "exited"


class Step(StrEnum):
    """The steps of a start, in order."""

    IMAGE = "image"
    SANDBOX = "sandbox"
    CLONE = "clone"
    PACKAGES = "packages"
    JUPYTER = "jupyter"


class Phase(StrEnum):
    """What a host sees of a session."""

    PREPARING = "preparing"
    READY = "ready"
    STOPPING = "stopping"
    GONE = "gone"  # seen to be absent, and will never be started: the only report that frees IPUs
    UNKNOWN = "unknown"  # the runtime could not be asked


class Message(BaseModel):
    """Unknown fields are ignored, so adding a field with a default keeps the version."""

    model_config = ConfigDict(frozen=True, extra="ignore")
