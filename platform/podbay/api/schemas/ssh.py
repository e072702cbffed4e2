"""SSH hosts and keys, as the API gives and takes them."""

from datetime import datetime
from uuid import UUID

from pydantic import Field

from podbay.api.schemas.base import Answer, Body


class SshHost(Answer):
    workspace: UUID
    name: str = Field(description="NAME.podbay; or ID.podbay, if its name gives no slug of its own.")


class SshOut(Answer):
    gateway_url: str = Field(description="Its WebSocket /ssh/HOST carries SSH.")
    jump_host: str | None = Field(description="NAME or NAME:PORT, if there is one.")
    jump_host_key: str | None = Field(description="Its line for known_hosts.")
    hosts: list[SshHost] = Field(description="Your own workspaces.")


class SshKeyOut(Answer):
    id: UUID
    name: str
    algorithm: str
    fingerprint: str
    created_at: datetime
    used_at: datetime | None


class NewSshKey(Body):
    key: str = Field(description="A public key, in OpenSSH's, PuTTY's or PEM form.")
    name: str | None = Field(None, description="By default, the key's comment.")


class GitKeyOut(Answer):
    public_key: str
    known_hosts: str
    created_at: datetime


class GitKeyChange(Body):
    known_hosts: str | None = Field(None, description="Git servers' host keys, as ssh-keyscan prints them.")
