"""Jobs and their workers, as the API gives and takes them."""

from datetime import datetime
from uuid import UUID

from ninja import Field, Schema
from pydantic import JsonValue, StrictInt

from podbay.api.conventions import Body
from podbay.web import links
from workspaces.models import Job, Status, Worker


class WorkerOut(Schema):
    number: int
    name: str
    status: Status
    last_message: str
    restarts: int
    exit_code: int | None = Field(description="Of its last run.")
    host: str | None = Field(description="While it has a session there.")
    outputs: list[str] = Field(description="Up to 50 names at the top of its /outputs, after a run.")
    warnings: list[str] = Field(alias="workspace.warnings", description="Sentences about its set-up.")
    created_at: datetime = Field(alias="job.created_at")
    ended_at: datetime | None

    @staticmethod
    def resolve_host(worker: Worker) -> str | None:
        return worker.session.host.name if worker.session and worker.session.host else None


class JobOut(Schema):
    id: UUID = Field(description="After a dry run, it names nothing.")
    name: str
    project: UUID = Field(alias="project_id")
    owner: str = Field(alias="owner.username")
    status: Status
    current: int = Field(description="Workers that are running.")
    desired: int
    last_message: str
    exit_code: int | None = Field(description="Once it has ended: 0, or that of its first worker to fail.")
    warnings: list[str] = Field(description="What is not done as its file asks.")
    image: str = Field(alias="plan.image")
    command: list[str]
    ipus: int = Field(
        alias="plan.ipus", description="Of each worker, as are cores and memory. They are simulated."
    )
    cores: float = Field(alias="plan.cores")
    memory_bytes: int = Field(alias="plan.memory_bytes")
    time_limit_seconds: int = Field(alias="plan.time_limit_seconds")
    restart_policy: str = Field(alias="plan.restarts.policy")
    clean_pod_policy: str = Field(alias="plan.clean_up")
    workers: list[WorkerOut] = Field(alias="present_workers", description="Those not deleted or cleaned up.")
    created_at: datetime
    console_url: str

    @staticmethod
    def resolve_command(job: Job) -> list[str]:
        return [*job.plan.command.command, *job.plan.command.args]

    @staticmethod
    def resolve_console_url(job: Job) -> str:
        return links.job_page(job.id)


class NewRun(Body):
    path: str = Field(description="Of a .ipynb, .py or .sh file in the workspace.")
    parameters: dict[str, JsonValue] | None = Field(None, description="For papermill, or as --name=value.")
    name: str | None = None
    machine_type: str | None = None
    time_limit_seconds: StrictInt | None = None
