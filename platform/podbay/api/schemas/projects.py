"""Projects, their members and their secrets, as the API gives and takes them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field

from podbay.api.schemas.base import Answer, Body


class ProjectOut(Answer):
    id: UUID
    name: str
    role: str = Field(description="Yours.")
    personal: bool
    disk_bytes: int = Field(description="Of its /storage and its executable cache.")


class MemberOut(Answer):
    username: str
    role: str


class SecretOut(Answer):
    name: str
    git_url: str
    only_for: str | None = Field(None, description="Who alone gets it, having pasted it inside an address.")
    changed_at: datetime
    readable: bool = Field(description="False if the installation's secret key has changed.")


class ProjectName(Body):
    name: str


class MemberRole(Body):
    role: Literal["viewer", "editor", "owner"]


class SecretValue(Body):
    value: str
    git_url: str | None = Field(None, description="A Git server, group or repository to sign in to with it.")
    git_username: str | None = Field(None, description="For a server that wants one beside the token.")
