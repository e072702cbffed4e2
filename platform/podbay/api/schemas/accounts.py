"""Accounts, their tokens and their quotas, as the API gives and takes them."""

from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import AwareDatetime, Field, StrictBool, StrictFloat, StrictInt

from podbay.api.schemas.base import Answer, Body


class Amounts(Answer):
    ipus: int | None
    ipu_hours: float | None = Field(description="Over the last seven days.")
    workspaces: int | None
    disk_bytes: int | None


class Usage(Answer):
    quota: Amounts = Field(description="Null is no limit.")
    usage: Amounts


class Me(Usage):
    username: str
    email: str
    is_admin: bool


class TokenOut(Answer):
    id: UUID
    name: str
    hint: str = Field(description="Its last characters.")
    created_at: datetime
    used_at: datetime | None
    expires_at: datetime | None
    read_only: bool
    project: UUID | None = Field(description="The one project that it reaches, if it is limited to one.")


class IssuedToken(TokenOut):
    token: str | None = Field(description="Given once: null when an Idempotency-Key repeats the request.")


class NewToken(Body):
    name: str
    expires_at: AwareDatetime | None = Field(None, description="By default it lasts until it is revoked.")
    read_only: StrictBool | None = Field(None, description="It changes nothing, and enters no session.")
    project: str | None = Field(None, description="The id or name of the one project that it may reach.")


class UserOut(Answer):
    id: int
    username: str
    email: str
    status: str = Field(description="active, pending or suspended.")
    is_admin: bool
    quota: Amounts = Field(description="As it was set. Null is the operator's default.")
    created_at: datetime
    signed_in_at: datetime | None


class UserChange(Body):
    is_admin: StrictBool | None = None


class NewUser(UserChange):
    username: str
    email: str | None = None


class SignInLink(Answer):
    url: str


class QuotaOut(Answer):
    quota: Amounts = Field(description="As it was set. Null is the operator's default.")
    limits: Amounts = Field(description="What applies. Null is no limit.")
    usage: Amounts


class QuotaChange(Body):
    """A field that is left out stays as it is. Here a null counts: it goes back to the default."""

    ipus: StrictInt | None = None
    ipu_hours: StrictFloat | None = None
    workspaces: StrictInt | None = None
    disk_bytes: StrictInt | None = None

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)
