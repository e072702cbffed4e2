"""Hosts, as the API gives and takes them."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from pydantic import Field

from podbay.api.schemas.base import Answer, Body


class IpuOut(Answer):
    number: int
    status: str = Field(description="free, held or faulty.")
    session_id: UUID | None = None
    user: str | None = None


class HostOut(Answer):
    name: str
    state: str = Field(description="ready, pending, preparing, cordoned, draining or offline.")
    mode: str = Field(description="What an administrator last asked of it.")
    ipus_total: int
    ipus_free: int
    simulated: bool
    pod: Sequence[IpuOut]
    live_sessions: int
    cores: float
    memory_bytes: int
    usable_cores: int | None = Field(description="What its machine really has.")
    usable_memory_bytes: int | None = Field(description="What its sessions may really have together.")
    storage_pool: str
    isolation: str = Field(description="docker or kubernetes, each perhaps -unfenced; bubblewrap; or none.")
    notices: list[str]
    has_token: bool
    seen_at: datetime | None
    clock_skew_seconds: float


class JoiningHost(HostOut):
    token: str | None = Field(description="Given once: null when an Idempotency-Key repeats the request.")
    command: str | None = Field(description="What to run on the machine. It holds the token.")


class NewHost(Body):
    name: str
