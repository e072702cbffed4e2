"""Workspaces, as the API gives and takes them."""

from collections.abc import Sequence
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
    owner: str
    of_participant: bool = Field(description="Its sessions get only what a participant may have.")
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
    requirements_file: str = Field(description="Blank: whichever files the repository has.")
    environment_files: list[str] = Field(description="The repository's files that its last set-up used.")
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
    class_url: str = Field(description="The same, with its name, project and time limit too.")
    launch_badge: str = Field(description="`launch_url` as Markdown for a README.")
    session: SessionOut | None = Field(description="The live session, or else the latest.")
    files_session: SessionOut | None = Field(description="The live session without IPUs, if there is one.")


class FileOut(Answer):
    name: str
    type: str = Field(description="file, folder, or other: a link or a special file, which is not read.")
    size_bytes: int
    modified_at: datetime


class FolderOut(Answer):
    items: Sequence[FileOut] = Field(description="Up to 10,000, folders first.")
    count: int


class ConsentOut(Answer):
    given: bool = Field(description="Your own secrets enter your sessions of this workspace.")


NAME = "One line of up to 100 characters, with none that reorders text (U+202E). It need not be unique."


class WorkspaceChange(Body):
    name: str | None = Field(None, description=NAME)
    repository: str | None = Field(
        None, description="A Git address, or a link into a repository. It is fixed once it has been cloned."
    )
    ref: str | None = Field(
        None, description="A branch, tag, commit or ref such as `refs/pull/12/head`. It outranks a link's."
    )
    image: str | None = Field(None, description="By default the operator's choice, at first `pytorch`.")
    machine_type: str | None = Field(None, description="By default the operator's choice, at first `IPUx4`.")
    requirements_file: str | None = Field(
        None, description="A path in the repository, to install in place of the lists that Podbay would find."
    )
    pip_packages: list[str] | None = Field(
        None, description="Up to 100 requirements, addresses, or paths that start with `./`."
    )
    interface: Literal["lab", "notebook"] | None = Field(None, description="By default `lab`.")
    time_limit_seconds: StrictInt | None = Field(
        None, description="From 10 to the machine type's limit, which is the default."
    )


class NewWorkspace(WorkspaceChange):
    name: str = Field(description=NAME)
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
