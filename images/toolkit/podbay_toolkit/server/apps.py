"""Hands a request to the web app on a port of the sandbox. The gateway sends here all of an app's origin.

After the request's head, bytes are copied unread both ways. So streams, uploads and WebSockets all work, and
the app sees the very path and headers that its browser sent.
"""

import asyncio
import hmac
import socket
from contextlib import suppress

from tornado import web
from tornado.httputil import HTTPHeaders
from tornado.iostream import IOStream, StreamClosedError

from podbay_toolkit import control

APPS_AUTHORIZATION = "X-Podbay-App-Authorization"  # the ordinary header has Jupyter's token
BLOCK_BYTES = 2**18


@web.stream_request_body
class AppHandler(web.RequestHandler):
    """Takes one request, and with it the whole connection."""

    def check_xsrf_cookie(self) -> None:
        """Check nothing: only the token lets a request in, and the gateway has checked its origin."""

    async def prepare(self) -> None:
        expected = f"token {control.sandbox()['token']}".encode()
        if not hmac.compare_digest(self.request.headers.get("Authorization", "").encode(), expected):
            raise web.HTTPError(403)
        port = self.path_args[0]
        try:
            app = await _connect(int(port))
        except (OSError, OverflowError):
            self.set_status(502)
            self.set_header("Content-Type", "text/plain; charset=utf-8")
            self.set_header("Refresh", "2")
            self.finish(
                f"Nothing listens on port {port} of this workspace. Start the app; this page waits.\n"
            )
            return
        if self.request.method not in ("GET", "HEAD"):
            self.settings["podbay_tabs"].activity.touch()
        head = self._head_for_the_app(port)
        caller = self.detach()
        with suppress(StreamClosedError):
            await app.write(head)
        await asyncio.gather(_copy(caller, app), _copy(app, caller))

    def _head_for_the_app(self, port: str) -> bytes:
        target = str(self.request.uri).partition(f"/podbay/apps/{port}")[2]
        headers = HTTPHeaders(self.request.headers)
        del headers["Authorization"]
        if APPS_AUTHORIZATION in headers:
            headers["Authorization"] = headers.pop(APPS_AUTHORIZATION)
        lines = [f"{self.request.method} {target} HTTP/1.1", *map(": ".join, headers.get_all()), "", ""]
        return "\r\n".join(lines).encode("latin-1")


async def _connect(port: int) -> IOStream:
    """Connect over IPv4, or else IPv6. By number, as looking a name up would need a thread."""
    try:
        return await _connect_to(socket.AF_INET, "127.0.0.1", port)
    except OSError:
        return await _connect_to(socket.AF_INET6, "::1", port)


async def _connect_to(family: int, address: str, port: int) -> IOStream:
    return await IOStream(socket.socket(family)).connect((address, port))


async def _copy(source: IOStream, target: IOStream) -> None:
    with suppress(StreamClosedError):
        while True:
            await target.write(await source.read_bytes(BLOCK_BYTES, partial=True))
    target.close()
