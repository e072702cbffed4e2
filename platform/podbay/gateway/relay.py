"""Stream a request, or a WebSocket, to a sandbox and back."""

from collections.abc import AsyncIterable, Callable
from ssl import SSLContext

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from podbay.gateway.headers import outward
from podbay.gateway.tls import trusting_only
from podbay.gateway.tunnel import tunnel
from workspaces.errors import Refusal
from workspaces.models import Endpoint

_CANNOT_CONNECT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, ConnectionRefusedError)


class Unreachable(Refusal):
    status = 502

    def __init__(self, cause: BaseException | None = None) -> None:
        self.never_connected = isinstance(cause, _CANNOT_CONNECT)  # so the request can be sent elsewhere
        super().__init__(
            "jupyter_unreachable",
            "The session's Jupyter server does not answer.",
            "Try again shortly; the workspace's page says if the session has ended.",
        )


def new_client(*, keep_alive_seconds: float | None) -> aiohttp.ClientSession:
    """Make a client that changes nothing, remembers nothing and never gives up on a slow answer."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, force_close=not keep_alive_seconds, keepalive_timeout=keep_alive_seconds
        ),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
        read_bufsize=2**18,
        max_line_size=2**16,
        max_field_size=2**16,
    )


def locate(server: Endpoint, target: str) -> tuple[URL, SSLContext | None]:
    """Give the address of one of a server's paths, and the TLS context if it needs one."""
    tls = trusting_only(server.certificate) if server.certificate else None
    origin = URL.build(scheme="https" if tls else "http", host=server.address, port=server.port)
    return URL(f"{origin}{target}", encoded=True), tls


async def relay(
    client: aiohttp.ClientSession,
    request: web.Request,
    server: Endpoint,
    target: str,
    headers: CIMultiDict[str],
    amend_answer: Callable[[CIMultiDict[str]], None] = lambda headers: None,
    body: AsyncIterable[bytes] | None = None,
) -> web.StreamResponse:
    """Pass the request on to `target`, a path and a query of the server's, and its answer back.

    `body` stands in for the request's own.
    """
    url, tls = locate(server, target)
    try:
        if request.method == "GET" and request.headers.get("Upgrade", "").lower() == "websocket":
            return await tunnel(request, url, headers, tls)
        data = (body or request.content) if request.body_exists else None
        answer = await client.request(
            request.method, url, headers=headers, data=data, allow_redirects=False, ssl=tls or True
        )
    except (aiohttp.ClientError, OSError) as error:
        raise Unreachable(error) from None
    async with answer:
        amend_answer(answer_headers := outward(request, answer.headers))
        if answer.content.is_eof():  # it has all come, so its head and body can go on in one write
            whole = await answer.content.read()
            return web.Response(
                status=answer.status, reason=answer.reason, headers=answer_headers, body=whole
            )
        response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=answer_headers)
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
        except (aiohttp.ClientError, OSError):
            if request.transport:  # so that half a download cannot pass for a whole one
                request.transport.abort()
        return response
