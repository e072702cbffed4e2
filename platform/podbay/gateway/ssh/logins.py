"""What both ways in share: from a person and a host name to the request that reaches its sshd."""

import base64
from dataclasses import dataclass
from uuid import UUID

from django.utils import timezone
from multidict import CIMultiDict

from podbay.accounts import daily_changes, host_keys, ssh_keys
from podbay.accounts.models import SshKey, User
from podbay.gateway import headers
from podbay.gateway.admission import Grant
from podbay.web import links, problems
from workspaces.changes.audit import record
from workspaces.errors import Conflict, Forbidden, Refusal
from workspaces.sessions import ssh


@dataclass(frozen=True)
class SshEndpoint:
    """A session's WebSocket for SSH, which is a route of its Jupyter server."""

    target: str
    headers: CIMultiDict[str]


def find_sandbox(user: User, host: str, *, insist: bool = False) -> str:
    """Name the sandbox that a host name leads to, or raise why there is none now."""
    session = ssh.session_to_enter(ssh.find(user, host), actor=user, insist=insist)
    assert session.sandbox
    return session.sandbox


def find_sandbox_by_key(key_id: UUID, host: str) -> str:
    """Do as `find_sandbox` for a key's owner, who may have removed it since they signed in."""
    if not (user := ssh_keys.authenticate_all([key_id]).get(key_id)):
        raise Forbidden(
            "unknown_key", "That key is no longer known.", "Add a key under Account in the console."
        )
    return find_sandbox(user, host)


def note_login(grant: Grant, key: SshKey | None = None) -> None:
    """Audit a login, which came with this key or else with a token."""
    user = grant.user
    daily_changes.check_request(user, "POST", "/ssh")  # since each leaves a row
    if key:
        SshKey.objects.filter(pk=key.pk).update(used_at=timezone.now())
        record("ssh.login", actor=user, session=grant.session, key=key.name, fingerprint=key.fingerprint)
    elif user.token:
        record("ssh.login", actor=user, session=grant.session, token=user.token.name)


def endpoint_of(grant: Grant) -> SshEndpoint:
    """Give the request that opens an SSH connection to the granted session."""
    host_key = base64.b64encode(host_keys.private_key(grant.session.volume_id)).decode()
    sent = {"Authorization": f"token {grant.jupyter.token}", headers.HOST_KEY: host_key}
    return SshEndpoint(f"{links.base_path(grant.session)}podbay/ssh", CIMultiDict(sent))


def sandbox_refusal(status: int) -> Refusal:
    """Explain why a sandbox answered with this status instead of taking the connection."""
    if status == problems.TooMany.status:
        detail = "The session has as many SSH connections as it may."
        return problems.TooMany("too_many_connections", detail, "Close some, and try again.")
    return Conflict(
        "ssh_unavailable",
        "The session's SSH server could not be started.",
        "Check that its disk is not full. If the session began before Podbay was upgraded, start it again.",
    )
