"""Sessions, as the API gives and takes them."""

from datetime import datetime
from uuid import UUID

from pydantic import Field, StrictInt

from podbay.api.schemas.base import Answer, Body


class SessionOut(Answer):
    id: UUID
    workspace_id: UUID
    user: str = Field(description="Who started it. It has their home folder.")
    shared: bool = Field(description="The project's editors may enter it too.")
    state: str
    step: str | None = Field(description="The last step that its start reached.")
    message: str = Field(description="One sentence on why it waits or ended.")
    end_reason: str | None
    url: str | None = Field(
        description="While running: the base of its Jupyter server. Opaque, and ends in /."
    )
    host: str | None
    machine_type: str
    ipu_count: int
    simulated: bool
    files_only: bool = Field(description="Opened without IPUs, to reach the files.")
    time_limit_seconds: int = Field(description="Extensions included.")
    deadline: datetime | None = Field(description="As its host has confirmed it.")
    queue_position: int | None
    latest_start: datetime | None
    turn_offered: bool = Field(
        description="Its IPUs are ready, and it waits for the workspace's other session."
    )
    out_of_memory_kills: int
    created_at: datetime
    ready_at: datetime | None
    ended_at: datetime | None


class ReadingOut(Answer):
    at: datetime
    cores: float = Field(description="In use, as the mean since the reading before.")
    memory_bytes: int
    disk_bytes: int
    ipus_attached: int


class Extension(Body):
    seconds: StrictInt


class LogText(Answer):
    """A `log` event of a session's stream."""

    text: str
