"""Stream a request, or a WebSocket, to a sandbox and back."""

from collections.abc import Callable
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


class Unreachable(Refusal):
    status = 502

    def __init__(self) -> None:
        super().__init__(
            "jupyter_unreachable",
            "The session's Jupyter server does not answer.",
            "Try again shortly; the workspace's page says if the session has ended.",
        )


def new_client(*, reuses_connections: bool) -> aiohttp.ClientSession:
    """Make a client that changes nothing, remembers nothing and never gives up on a slow answer."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not reuses_connections),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
        read_bufsize=2**18,
        max_line_size=2**16,
        max_field_size=2**16,
    )


def locate(jupyter: Endpoint, target: str) -> tuple[URL, SSLContext | None]:
    """Give the address of one of Jupyter's paths, and the TLS context if it needs one."""
    tls = trusting_only(jupyter.certificate) if jupyter.certificate else None
    origin = URL.build(scheme="https" if tls else "http", host=jupyter.address, port=jupyter.port)
    return URL(f"{origin}{target}", encoded=True), tls


async def relay(
    client: aiohttp.ClientSession,
    request: web.Request,
    jupyter: Endpoint,
    target: str,
    headers: CIMultiDict[str],
    amend_answer: Callable[[CIMultiDict[str]], None] = lambda headers: None,
) -> web.StreamResponse:
    """Pass the request on to `target`, a path and a query of Jupyter's, and its answer back."""
    url, tls = locate(jupyter, target)
    try:
        if request.method == "GET" and request.headers.get("Upgrade", "").lower() == "websocket":
            return await tunnel(request, url, headers, tls)
        body = request.content if request.body_exists else None
        answer = await client.request(
            request.method, url, headers=headers, data=body, allow_redirects=False, ssl=tls or True
        )
    except (aiohttp.ClientError, OSError):
        raise Unreachable from None
    async with answer:
        amend_answer(answer_headers := outward(request, answer.headers))
        response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=answer_headers)
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
        except (aiohttp.ClientError, OSError):
            if request.transport:  # so that half a download cannot pass for a whole one
                request.transport.abort()
        return response
