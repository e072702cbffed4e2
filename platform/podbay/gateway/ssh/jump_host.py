"""The jump host, for `ssh -J`. It takes a person's public key, and only forwards to their sessions' sshd.

It has no shell, no files and no other forwarding, as asyncssh refuses whatever is not allowed here.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

import asyncssh
from aiohttp import web

from podbay.accounts import host_keys, ssh_keys
from podbay.accounts.models import SshKey
from podbay.gateway.ssh.flow_control import PacedConnection
from podbay.gateway.ssh.forwards import Forward, channel_refusal
from podbay.settings.config import config
from podbay.web.database import query

SIGN_IN_SECONDS = 60  # time enough to answer a prompt about the host key, or for a passphrase
MAX_NOT_SIGNED_IN = 100
MAX_KEYS_TRIED = 20
UNUSED_SECONDS = 5  # with no forward. So a key that is removed keeps no connection.
MAX_PACKET_BYTES = 2**17
SSH_PORT = 22
FAST_CIPHERS = ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr"]


async def listen(address: str, port: int, app: web.Application) -> AsyncIterator[None]:
    """Run the jump host for as long as the gateway's application runs."""
    logging.getLogger("asyncssh").setLevel(logging.WARNING)
    not_signed_in: list[Visit] = []
    options = asyncssh.SSHServerConnectionOptions(
        server_factory=partial(Visit, app, not_signed_in),
        server_host_keys=[asyncssh.import_private_key(host_keys.private_key(host_keys.JUMP_HOST))],
        server_version="Podbay",
        login_timeout=SIGN_IN_SECONDS,
        max_auth_tries=MAX_KEYS_TRIED,
        keepalive_interval=30,
        keepalive_count_max=20,
        compression_algs=None,  # what it carries is encrypted
        encryption_algs=FAST_CIPHERS,
        gss_host=None,
        encoding=None,
    )
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: PacedConnection(loop, options), address, port)
    yield
    server.close()


class Visit(asyncssh.SSHServer):
    """One connection to the jump host."""

    def __init__(self, app: web.Application, not_signed_in: "list[Visit]") -> None:
        self._app, self._not_signed_in = app, not_signed_in
        self._key: SshKey | None = None
        self._keys_asked_about = 0
        self._forwards: set[asyncio.Task[None]] = set()

    def connection_made(self, connection: asyncssh.SSHServerConnection) -> None:
        self._connection = cast(PacedConnection, connection)
        self._not_signed_in.append(self)
        if len(self._not_signed_in) > MAX_NOT_SIGNED_IN:
            # Refusing the newest, as sshd does, would let a few silent connections lock everybody out.
            oldest = min(self._not_signed_in[:-1], key=lambda visit: visit._keys_asked_about > 0)
            self._not_signed_in.remove(oldest)
            oldest._connection.abort()

    def connection_lost(self, error: Exception | None) -> None:
        with suppress(ValueError):
            self._not_signed_in.remove(self)
        for forward in self._forwards:
            forward.cancel()

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        """Say whether this is one of the person's keys. asyncssh then checks the signature."""
        self._keys_asked_about += 1
        if self._keys_asked_about > 2 * MAX_KEYS_TRIED:  # asyncssh counts only those that are refused
            self._connection.abort()
            return False
        self._key = await query(ssh_keys.find, username, key.get_fingerprint())
        return self._key is not None

    def kbdint_auth_supported(self) -> bool:
        """Offer a method that ssh tries once it is out of keys, which is the moment to say what is wrong."""
        return True

    def get_kbdint_challenge(self, username: str, lang: str, submethods: str) -> bool:
        self._connection.disconnect(
            asyncssh.DISC_NO_MORE_AUTH_METHODS_AVAILABLE,
            f"Podbay knows none of these keys for {username[:150]!r}. Use your Podbay username, "
            f"and add your public key at {config().console_url}/account/",
        )
        return False

    def auth_completed(self) -> None:
        with suppress(ValueError):
            self._not_signed_in.remove(self)
        self._close_if_unused_soon()

    def session_requested(self) -> bool:
        raise channel_refusal("This is only a jump host. Use it with ssh -J, as a workspace's page shows.")

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> Any:
        """Answer `ssh -J`. The channel opens once the workspace runs, or is refused with the reason."""
        if dest_port != SSH_PORT:
            raise channel_refusal(f"The jump host leads only to port {SSH_PORT} of your workspaces.")
        assert self._key
        forward = Forward(self._app, self._connection, self._key, dest_host)
        self._forwards.add(forward.task)
        forward.task.add_done_callback(self._forward_ended)
        return self._connection.create_tcp_channel(max_pktsize=MAX_PACKET_BYTES), forward.opened

    def _forward_ended(self, task: asyncio.Task[None]) -> None:
        self._forwards.discard(task)
        if task.cancelled():  # the person has lost their right
            self._connection.abort()
        self._close_if_unused_soon()

    def _close_if_unused_soon(self) -> None:
        def close_if_unused() -> None:
            if not self._forwards:
                self._connection.close()

        asyncio.get_running_loop().call_later(UNUSED_SECONDS, close_if_unused)
