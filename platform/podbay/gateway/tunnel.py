"""Join a WebSocket to a sandbox. After the handshake its bytes are copied unread.

So a message of any size costs no memory, and Jupyter's own pings keep a quiet socket open all the way.
"""

import asyncio
from ssl import SSLContext
from typing import cast

from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

CONNECT_SECONDS = 5
MAX_HEAD_BYTES = 2**16

_UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
_NEGOTIATED = {"sec-websocket-accept", "sec-websocket-protocol", "sec-websocket-extensions"}
_SCRATCH = memoryview(bytearray(2**18))  # shared, as each read is copied out before the next


class _Handshake(asyncio.Protocol):
    """Reads up to the end of the answer's headers. `answer` is empty if there were none."""

    def __init__(self) -> None:
        self.answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if b"\r\n\r\n" in self._received and not self.answer.done():
            self._transport.pause_reading()
            self.answer.set_result(self._received)
        elif len(self._received) > MAX_HEAD_BYTES:
            self._transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        if not self.answer.done():
            self.answer.set_result(b"")


class _End(asyncio.BufferedProtocol):
    """Takes over one connection, and copies what it reads to the other, no faster than that can take it."""

    def __init__(self, own: asyncio.Transport, other: asyncio.Transport, closed: asyncio.Event) -> None:
        self._other, self._closed, self._former = other, closed, own.get_protocol()
        own.set_protocol(self)

    def get_buffer(self, size_hint: int) -> memoryview:
        return _SCRATCH

    def buffer_updated(self, count: int) -> None:
        self._other.write(bytes(_SCRATCH[:count]))

    def pause_writing(self) -> None:
        self._other.pause_reading()

    def resume_writing(self) -> None:
        self._other.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._other.close()  # once it has sent what it holds
        self._closed.set()
        self._former.connection_lost(error)


async def tunnel(
    request: web.Request, url: URL, headers: CIMultiDict[str], tls: SSLContext | None
) -> web.StreamResponse:
    """Open a WebSocket to the sandbox, and copy bytes both ways until it closes.

    Raises OSError if the sandbox cannot be reached, or does not speak HTTP.
    """
    opening = _opening(request, url, headers)
    async with asyncio.timeout(CONNECT_SECONDS):
        inner, handshake = await asyncio.get_running_loop().create_connection(
            _Handshake, url.raw_host or "", url.port or 80, ssl=tls
        )
    try:
        inner.write(opening)
        head, _, first_frames = (await handshake.answer).partition(b"\r\n\r\n")
        status, negotiated = _read_head(head)
        if status != 101:
            return web.Response(status=status if 400 <= status < 600 else 502)
        response = web.StreamResponse(status=101, headers=_UPGRADE | negotiated)
        response.force_close()
        await response.prepare(request)
        if outer := request.transport:
            await _copy_until_closed(outer, inner, first_frames)
        return response
    finally:
        inner.close()


async def _copy_until_closed(outer: asyncio.Transport, inner: asyncio.Transport, first_frames: bytes) -> None:
    closed = asyncio.Event()
    _End(outer, inner, closed)
    _End(inner, outer, closed)
    inner.resume_reading()
    outer.write(first_frames)
    try:
        if not inner.is_closing():
            await closed.wait()
    finally:  # also when the caller loses their right
        outer.close()


def _opening(request: web.Request, url: URL, headers: CIMultiDict[str]) -> bytes:
    fields = [
        *((name, value) for name, value in headers.items() if name.lower() != "content-length"),
        *(
            (name, value)
            for name, value in request.headers.items()
            if name.lower().startswith("sec-websocket-")
        ),
        *_UPGRADE.items(),
    ]
    lines = [f"GET {url.raw_path_qs} HTTP/1.1", *(f"{name}: {value}" for name, value in fields), "", ""]
    if any("\r" in line or "\n" in line for line in lines):
        raise ConnectionError("a header holds a line break")
    return "\r\n".join(lines).encode(errors="surrogateescape")


def _read_head(head: bytes) -> tuple[int, dict[str, str]]:
    """The status, and the few headers that a sandbox may send with it."""
    status_line, *lines = head.decode("ascii", "replace").split("\r\n")
    if not status_line.startswith("HTTP/1.") or not status_line[9:12].isdecimal():
        raise ConnectionError("the answer is not HTTP")
    fields = (line.partition(":") for line in lines)
    return int(status_line[9:12]), {
        name: value.strip()
        for name, _, value in fields
        if name.lower() in _NEGOTIATED and value.strip().isprintable()
    }
