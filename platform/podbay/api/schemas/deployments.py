"""Deployments, as the API gives and takes them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field, StrictInt

from podbay.api.schemas.base import Answer, Body

Server = Literal["triton", "tensorflow", "command"]


class VersionOut(Answer):
    number: int
    source: str = Field(description="The name of the workspace or the run that it is a snapshot of.")
    server: str
    path: str
    command: str
    machine_type: str
    has_served: bool
    created_at: datetime


class DeploymentOut(Answer):
    id: UUID
    name: str
    project: UUID
    owner: str
    state: str = Field(description="starting, ready, asleep or failed.")
    message: str = Field(description="Why it waits, sleeps or has failed, and how an update is going.")
    url: str = Field(description="Never changes, ends in /, and takes `Authorization: Bearer KEY`.")
    grpc_address: str | None = Field(description="HOST:PORT, where the key selects the deployment.")
    page_url: str | None = Field(description="Of a command: its pages, behind the console's sign-in.")
    key_hint: str = Field(description="The last characters of its key.")
    version: int = Field(
        description="The number of the one that gets the requests, which the next five describe."
    )
    source: str
    server: str
    path: str
    command: str
    machine_type: str
    next_version: int | None = Field(description="The one that takes over once it is ready.")
    idle_seconds: int | None = Field(description="After this long with no request, it sleeps.")
    created_at: datetime
    console_url: str


class DeploymentWithKey(DeploymentOut):
    key: str = Field(description="It is shown only this once.")


class DeploymentWithVersions(DeploymentOut):
    versions: Sequence[VersionOut] = Field(description="Those that it can go back to, the latest first.")


class DeploymentChange(Body):
    name: str | None = None
    workspace: str | None = Field(None, description="The id of the workspace to take a snapshot of.")
    job: str | None = Field(None, description="Or of a job: its files, with a run's /outputs as `outputs`.")
    worker: StrictInt | None = Field(None, description="That run's number.")
    server: Server | None = None
    path: str | None = Field(None, description="Of the model's folder; or of a command's script or folder.")
    command: str | None = Field(None, description="For bash. It must serve HTTP, best on $PORT.")
    machine_type: str | None = None
    idle_seconds: StrictInt | None = Field(
        None, description="By default, and at most, the operator's idle limit."
    )


class NewDeployment(DeploymentChange):
    name: str
    server: Server


class Rollback(Body):
    version: StrictInt | None = Field(None, description="By default, the last before this one that served.")


class TrafficOut(Answer):
    minute: datetime
    requests: int
    errors: int
    mean_seconds: float
    slowest_seconds: float
