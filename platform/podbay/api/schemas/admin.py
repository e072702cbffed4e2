"""The administrators' lists and reports, as the API gives and takes them."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any
from uuid import UUID

from pydantic import Field

from podbay.api.schemas.accounts import Amounts
from podbay.api.schemas.base import Answer, Body
from podbay.api.schemas.sessions import SessionOut


class Reason(Body):
    reason: str | None = Field(None, description="One line, which the sessions' owners see.")


class AdminSessionOut(SessionOut):
    workspace_name: str


class AdminProjectOut(Answer):
    id: UUID
    name: str
    personal_for: str | None = None
    has_owner: bool = Field(description="One who can sign in.")
    deleted_at: datetime | None = Field(description="Set while it is in the trash.")
    quota: Amounts = Field(description="Null is no limit.")


class NewOwner(Body):
    username: str


class FleetSampleOut(Answer):
    at: datetime
    ipus: int
    held: int
    in_use: int = Field(description="Attached to a program.")
    waiting: int = Field(description="Sessions in the queue.")


class HolderOut(Answer):
    session: AdminSessionOut
    ipus_in_use: int
    unused_since: datetime | None


class DiskOut(Answer):
    storage_pool: str
    disk_bytes: int | None
    disk_free_bytes: int | None
    stored_bytes: int = Field(description="Of workspaces and jobs.")
    is_full: bool


class OverviewOut(Answer):
    now: FleetSampleOut
    holders: Sequence[HolderOut] = Field(description="The 20 with the most unused IPUs.")
    queue: Sequence[AdminSessionOut] = Field(description="The first 20.")
    disks: Sequence[DiskOut] = Field(description="The 20 fullest.")
    history: Sequence[FleetSampleOut] = Field(description="Every five minutes, for a week.")


class StoredWorkspace(Answer):
    id: UUID
    name: str
    owner: str
    project: UUID
    storage_pool: str = Field(description="Blank while it has no files anywhere.")
    disk_bytes: int
    live: bool = Field(description="It has a live session.")
    moving: bool


class DeletedWorkspace(Answer):
    id: UUID
    name: str
    owner: str
    for_job: bool = Field(description="It is the folder of a job's worker, or of a deployment's version.")
    storage_pool: str
    disk_bytes: int
    deleted_at: datetime


class MoveOut(Answer):
    id: UUID
    workspace_id: UUID
    from_pool: str
    to_pool: str
    state: str
    message: str = Field(description="Why it failed, or what it left behind.")
    digest: str = Field(description="Of the files, as the old pool's host read them.")
    created_at: datetime
    ended_at: datetime | None


class NewMove(Body):
    storage_pool: str


class UsageOut(Answer):
    day: date | None = Field(description="Null when grouped by user alone.")
    user: str | None = Field(description="Null when grouped by day alone.")
    ipu_hours: float
    simulated: bool


class EventOut(Answer):
    id: int
    at: datetime
    kind: str
    actor: str | None = Field(None, description="Null when Podbay itself acted.")
    host: str | None = None
    workspace_id: UUID | None
    session_id: UUID | None
    details: dict[str, Any]
