"""Jobs and their workers, as the API gives and takes them."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from pydantic import Field, JsonValue, StrictInt

from podbay.api.schemas.base import Answer, Body


class WorkerOut(Answer):
    number: int
    name: str
    status: str
    last_message: str
    restarts: int
    exit_code: int | None = Field(description="Of its last run.")
    host: str | None = Field(description="While it has a session there.")
    outputs: list[str] = Field(description="Up to 50 names at the top of its /outputs, after a run.")
    parameters: dict[str, JsonValue] = Field(description="Of a notebook or a script, swept or not.")
    metrics: dict[str, float | None] = Field(description="The last value of each; null if NaN or infinite.")
    warnings: list[str] = Field(description="Sentences about its set-up and its metrics.")
    created_at: datetime
    ended_at: datetime | None


class JobOut(Answer):
    id: UUID = Field(description="After a dry run, it names nothing.")
    name: str
    project: UUID
    owner: str
    status: str
    current: int = Field(description="Workers that are running.")
    desired: int
    last_message: str
    exit_code: int | None = Field(description="Once it has ended: 0, or that of its first worker to fail.")
    warnings: list[str] = Field(description="What is not done as its file asks.")
    image: str
    image_version: str = Field(description="As its first worker began, as are the next three.")
    commit: str
    has_changes: bool = Field(description="Its files differed from the commit.")
    packages: list[str]
    command: list[str]
    sweep: dict[str, list[JsonValue]] = Field(description="Empty, unless it is one.")
    ipus: int = Field(description="Of each instance, as are cores and memory. They are simulated.")
    cores: float
    memory_bytes: int
    time_limit_seconds: int
    restart_policy: str
    clean_pod_policy: str
    workers: Sequence[WorkerOut] = Field(description="Those not deleted or cleaned up.")
    created_at: datetime
    console_url: str


class NewRun(Body):
    path: str = Field(description="Of a .ipynb, .py or .sh file in the workspace.")
    parameters: dict[str, JsonValue] | None = Field(None, description="For papermill, or as --name=value.")
    sweep: dict[str, list[JsonValue]] | None = Field(
        None, description="A worker runs each combination of these."
    )
    name: str | None = None
    machine_type: str | None = None
    time_limit_seconds: StrictInt | None = None
