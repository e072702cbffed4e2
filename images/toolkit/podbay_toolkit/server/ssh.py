"""The session's SSH endpoint: a WebSocket whose bytes go to an sshd of its own."""

import asyncio
import base64
import socket
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psutil
from jupyter_server.auth.decorator import ws_authenticated
from jupyter_server.base.handlers import JupyterHandler
from tornado import web
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from podbay_toolkit.server.activity import WORKING_BYTES_PER_SECOND, Activity
from podbay_toolkit.server.terminals import is_job
from podbay_toolkit.ssh import daemon

HOST_KEY_HEADER = "X-Podbay-Host-Key"  # which only the gateway's own SSH routes send
MAX_CONNECTIONS = 64
BLOCK_BYTES = 2**18
KEEP_ALIVE_BYTES = 256  # at most, in a second
STEADY_SECONDS = 5  # of ten. A person's editor sends that often; a forgotten page polls in rare bursts.


class SshServer:
    """The open connections. Nothing is set up before the first."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.connections: set[SshSocket] = set()
        self._sent_lately: deque[bool] = deque(maxlen=2 * STEADY_SECONDS)
        self._daemon: daemon.Daemon | None = None

    def start_daemon(self, host_key: bytes) -> tuple[psutil.Popen, socket.socket]:
        """Start an sshd, and give it with the socket on which it speaks."""
        self._daemon = self._daemon or daemon.set_up(host_key)
        ours, its = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * BLOCK_BYTES)  # a whole block in one call
        with its:
            process = psutil.Popen(
                self._daemon.command,
                env=self._daemon.variables,
                stdin=its.fileno(),
                stdout=its.fileno(),
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        ours.setblocking(False)
        return process, ours

    def sample(self) -> None:
        """Count this second as activity if the connections carry work in, or one runs a command."""
        received = 0
        for connection in self.connections:
            received, connection.received = max(received, connection.received), 0
        self._sent_lately.append(received > KEEP_ALIVE_BYTES)
        is_steady = self._sent_lately[-1] and sum(self._sent_lately) >= STEADY_SECONDS
        runs_command = any(_runs_command(connection.sshd) for connection in self.connections)
        if is_steady or runs_command or received > WORKING_BYTES_PER_SECOND:
            self.activity.touch()


class SshSocket(WebSocketHandler, JupyterHandler):
    """One SSH connection. It sends no pings, since sshd has its own."""

    received = 0  # since the last sample
    _following: asyncio.Task[None] | None = None

    @property
    def ssh(self) -> SshServer:
        return self.settings["podbay_ssh"]

    @ws_authenticated
    async def get(self, *args: Any, **kwargs: Any) -> None:
        if HOST_KEY_HEADER not in self.request.headers:
            raise web.HTTPError(403)
        if len(self.ssh.connections) >= MAX_CONNECTIONS:
            raise web.HTTPError(429)
        host_key = base64.b64decode(self.request.headers[HOST_KEY_HEADER])
        self.sshd, self._to_sshd = self.ssh.start_daemon(host_key)
        self.ssh.connections.add(self)
        with self._to_sshd:
            try:
                await super().get(*args, **kwargs)  # which lasts until the WebSocket closes
            finally:
                self.ssh.connections.discard(self)
                self._to_sshd.shutdown(socket.SHUT_RDWR)
                if self._following:
                    await self._following
        while self.sshd.poll() is None:  # so that it leaves no zombie
            await asyncio.sleep(0.1)

    def open(self, *args: Any, **kwargs: Any) -> None:
        self.set_nodelay(True)
        assert self.ws_connection and self.ws_connection.stream
        self.ws_connection.stream.read_chunk_size = BLOCK_BYTES
        self.ssh.activity.touch()
        self._following = asyncio.create_task(self._follow())

    async def on_message(self, message: str | bytes) -> None:
        if isinstance(message, bytes):
            self.received += len(message)
            with suppress(OSError):  # sshd has ended, which `_follow` finds too
                await asyncio.get_running_loop().sock_sendall(self._to_sshd, message)

    async def _follow(self) -> None:
        with suppress(OSError, WebSocketClosedError):
            while block := await asyncio.get_running_loop().sock_recv(self._to_sshd, BLOCK_BYTES):
                await self.write_message(block, binary=True)
        self.close()


def _runs_command(sshd: psutil.Process) -> bool:
    """Say whether a connection is running a command, however quietly.

    SFTP, and a shell that reads its input, only wait: editors and mounts keep those open all day.
    """
    with suppress(psutil.Error):
        return any(map(is_job, _started_by(sshd)))
    return False


def _started_by(sshd: psutil.Process) -> Iterator[psutil.Process]:
    for child in sshd.children():
        yield from _started_by(child) if child.name().startswith("sshd") else [child]
