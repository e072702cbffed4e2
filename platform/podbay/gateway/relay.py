"""Stream a request, or a WebSocket, to a sandbox and back."""

from ssl import SSLContext

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from podbay.gateway.headers import outward
from podbay.gateway.tunnel import tunnel
from workspaces.errors import Refusal


class Unreachable(Refusal):
    status = 502

    def __init__(self) -> None:
        super().__init__(
            "jupyter_unreachable",
            "The session's Jupyter server does not answer.",
            "Try again shortly; the workspace's page says if the session has ended.",
        )


def new_client() -> aiohttp.ClientSession:
    """Make a client that changes nothing, remembers nothing and never gives up on a slow answer."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
        read_bufsize=2**18,
        max_line_size=2**16,
        max_field_size=2**16,
    )


async def relay(
    client: aiohttp.ClientSession,
    request: web.Request,
    url: URL,
    headers: CIMultiDict[str],
    tls: SSLContext | None,
) -> web.StreamResponse:
    """Pass the request on, and its answer back. `tls` goes with an https `url`."""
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
        response = web.StreamResponse(
            status=answer.status, reason=answer.reason, headers=outward(request, answer.headers)
        )
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
        except (aiohttp.ClientError, OSError):
            if request.transport:  # so that half a download cannot pass for a whole one
                request.transport.abort()
        return response
