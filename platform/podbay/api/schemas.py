"""Workspaces and sessions, as the API gives and takes them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ninja import Field, Schema
from pydantic import StrictBool, StrictInt

from podbay.api.conventions import Body
from podbay.web import links
from workspaces.models import Session, State, Workspace
from workspaces.protocol import EndReason, Step


class SessionOut(Schema):
    id: UUID
    workspace_id: UUID
    user: str = Field(alias="user.username", description="Who started it. It has their home folder.")
    shared: bool = Field(description="The project's editors may enter it too.")
    state: State
    step: Step | None = Field(description="The last step that its start reached.")
    message: str = Field(description="One sentence on why it waits or ended.")
    end_reason: EndReason | None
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

    @staticmethod
    def resolve_step(session: Session) -> str | None:
        return session.step or None

    @staticmethod
    def resolve_end_reason(session: Session) -> str | None:
        return session.end_reason or None

    @staticmethod
    def resolve_url(session: Session) -> str | None:
        return links.client_url(session)

    @staticmethod
    def resolve_host(session: Session) -> str | None:
        return session.host.name if session.host else None

    @staticmethod
    def resolve_simulated(session: Session) -> bool:
        return session.host.simulated if session.host else True


class ReadingOut(Schema):
    at: datetime
    cores: float = Field(description="In use, as the mean since the reading before.")
    memory_bytes: int
    disk_bytes: int
    ipus_attached: int


class WorkspaceOut(Schema):
    id: UUID
    name: str
    project: UUID = Field(alias="project_id")
    repository: str
    ref: str
    template: str
    commit: str = Field(description="The commit that was cloned.")
    image: str = Field(alias="image_id")
    image_version: str = Field(
        description="The one that it keeps; blank until its next start takes the newest."
    )
    newer_image: bool = Field(description="Its host has a newer build of the image.")
    machine_type: str = Field(alias="machine_type_id")
    requirements_file: str = Field(description="Blank: requirements.txt, if there is one.")
    pip_packages: list[str]
    interface: Workspace.Interface
    time_limit_seconds: int
    warnings: list[str] = Field(description="Sentences about its set-up.")
    disk_bytes: int
    copying: bool = Field(description="It is a fork, and its files are still on their way.")
    copy_problem: str = Field(description="It is a fork, and this is why it got none of the files.")
    created_at: datetime
    deleted_at: datetime | None = Field(description="Set while it is in the trash.")
    console_url: str
    launch_url: str = Field(description="Opens the form for a new workspace, filled in with this recipe.")
    launch_badge: str = Field(description="The same link, as Markdown for a README.")
    session: SessionOut | None = Field(description="The live session, or else the latest.")
    files_session: SessionOut | None = Field(description="The live session without IPUs, if there is one.")

    @staticmethod
    def resolve_console_url(workspace: Workspace) -> str:
        return links.workspace_page(workspace.id)

    @staticmethod
    def resolve_launch_url(workspace: Workspace) -> str:
        return links.launch_url(workspace)

    @staticmethod
    def resolve_launch_badge(workspace: Workspace) -> str:
        return links.launch_badge(workspace)

    @staticmethod
    def resolve_warnings(workspace: Workspace) -> list[str]:
        notes = [workspace.copy_note, *workspace.warnings, workspace.storage_note, workspace.image_note]
        return list(filter(None, notes))


class WorkspaceChange(Body):
    name: str | None = None
    repository: str | None = None
    ref: str | None = None
    image: str | None = None
    machine_type: str | None = None
    requirements_file: str | None = None
    pip_packages: list[str] | None = None
    interface: Literal["lab", "notebook"] | None = None
    time_limit_seconds: StrictInt | None = None


class NewWorkspace(WorkspaceChange):
    name: str
    project: str | None = Field(None, description="Its id or name; by default your personal one.")
    template: str | None = Field(None, description="Instead of a repository.")
    start: StrictBool | None = True


class ForkOptions(Body):
    name: str | None = None
    project: str | None = Field(
        None, description="By default the same one, or yours if the workspace is not."
    )
    start: StrictBool | None = True


class StartOptions(Body):
    machine_type: str | None = None
    time_limit_seconds: StrictInt | None = None


class Extension(Body):
    seconds: StrictInt
