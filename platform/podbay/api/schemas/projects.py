"""Projects, their members, invitations, variables and secrets, as the API gives and takes them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field, StrictBool, StrictInt

from podbay.api.schemas.base import Answer, Body

RoleName = Literal["participant", "viewer", "editor", "owner"]


class ProjectOut(Answer):
    id: UUID
    name: str
    role: str = Field(description="Yours.")
    personal: bool
    disk_bytes: int = Field(description="Of its /storage and its executable cache.")
    deleted_at: datetime | None = Field(description="Set while it is in the trash.")


class MemberOut(Answer):
    username: str
    name: str = Field(description="As a roster gave it.")
    role: str


class InvitationOut(Answer):
    id: UUID
    email: str = Field(description="Blank for a link that is for everybody.")
    role: str
    expires_at: datetime


class IssuedInvitation(InvitationOut):
    url: str


class IssuedLink(IssuedInvitation):
    makes_accounts: bool = Field(description="An administrator issued it, so no sign-up rule applies.")


class RosterItem(IssuedInvitation):
    username: str | None = Field(None, description="Only in the answer to an administrator.")


class RosterOut(Answer):
    items: Sequence[RosterItem]
    count: int


class VariableOut(Answer):
    name: str
    value: str


class ClassOutcome(Answer):
    done: int = Field(description="To how many sessions.")
    refused: list[str] = Field(description="A sentence for each of the others.")


class SecretOut(Answer):
    name: str
    git_url: str
    only_for: str | None = Field(None, description="Who alone gets it, having pasted it inside an address.")
    for_participants: bool
    changed_at: datetime
    readable: bool = Field(description="False if the installation's secret key has changed.")


class ProjectName(Body):
    name: str


class MemberRole(Body):
    role: RoleName


class NewLink(Body):
    role: Literal["participant", "viewer", "editor"] | None = Field(
        None, description="By default `participant`."
    )
    days: StrictInt | None = Field(None, description="How long it lasts; by default 14.")


class VariableValue(Body):
    value: str


class OwnSecretValue(Body):
    value: str
    git_url: str | None = Field(None, description="A Git server, group or repository to sign in to with it.")
    git_username: str | None = Field(None, description="For a server that wants one beside the token.")


class SecretValue(OwnSecretValue):
    for_participants: StrictBool | None = Field(None, description="Participants' sessions get it too.")
