"""Workspaces, as the API gives and takes them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field, StrictBool, StrictInt

from podbay.api.schemas.base import Answer, Body
from podbay.api.schemas.sessions import SessionOut


class WorkspaceOut(Answer):
    id: UUID
    name: str
    project: UUID
    repository: str
    ref: str
    template: str
    commit: str = Field(description="The commit that was cloned.")
    image: str
    image_version: str = Field(
        description="The one that it keeps; blank until its next start takes the newest."
    )
    newer_image: bool = Field(description="Its host has a newer build of the image.")
    machine_type: str
    requirements_file: str = Field(description="Blank: requirements.txt, if there is one.")
    pip_packages: list[str]
    interface: str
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
