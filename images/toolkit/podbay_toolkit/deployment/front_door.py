"""Lets the gateway's connections through to the server, and nobody else's.

The first request of a connection must have the sandbox's token. From then on bytes are copied unread, so
streams and WebSockets work.
"""

import asyncio
import hmac
import re
import ssl
from contextlib import closing, suppress

from podbay_toolkit import control

BLOCK_BYTES = 2**20
HEAD_SECONDS = 30
RESTART_SECONDS = 60  # for which a caller waits while the server is started again
_TOKEN = re.compile(rb"\r\nX-Podbay-Token: *([^\r]*)", re.IGNORECASE)
_FORBIDDEN = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

Address = tuple[str, int]


class FrontDoor:
    """Listens where Jupyter would, with the same token and certificate."""

    def __init__(self) -> None:
        self._address: Address = ("", 0)
        self._server_listens = asyncio.Event()

    async def open(self) -> None:
        sandbox, tls = control.sandbox(), None
        if (key := control.control_dir() / "tls.key").exists():  # the gateway comes over a network
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(key.with_suffix(".crt"), key)
        self._listener = await asyncio.start_server(
            self._take,
            sandbox["listen_address"],
            sandbox["listen_port"],
            ssl=tls,
            limit=BLOCK_BYTES,
            backlog=1024,
        )

    @property
    def port(self) -> int:
        return self._listener.sockets[0].getsockname()[1]

    def lead_to(self, address: Address) -> None:
        self._address = address
        self._server_listens.set()

    def hold_callers(self) -> None:
        """Make new connections wait, until the server is back."""
        self._server_listens.clear()

    async def _take(self, from_caller: asyncio.StreamReader, to_caller: asyncio.StreamWriter) -> None:
        with closing(to_caller), suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            head = await asyncio.wait_for(from_caller.readuntil(b"\r\n\r\n"), HEAD_SECONDS)
            offered = _TOKEN.search(head)
            if not offered or not hmac.compare_digest(offered[1], control.sandbox()["token"].encode()):
                to_caller.write(_FORBIDDEN)
                return
            from_server, to_server = await asyncio.wait_for(self._connect(), RESTART_SECONDS)
            to_server.write(head)
            await asyncio.gather(_copy(from_caller, to_server), _copy(from_server, to_caller))

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        while True:
            await self._server_listens.wait()
            try:
                return await asyncio.open_connection(*self._address, limit=BLOCK_BYTES)
            except ConnectionRefusedError:  # it has crashed, which is about to be noticed
                await asyncio.sleep(0.05)


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with closing(target), suppress(OSError):
        while block := await source.read(BLOCK_BYTES):
            target.write(block)
            await target.drain()
