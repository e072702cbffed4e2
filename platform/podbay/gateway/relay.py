"""Stream a request, or a WebSocket, to a sandbox and back."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from multidict import CIMultiDict
from yarl import URL

from podbay.gateway.headers import outward
from workspaces.errors import Refusal

MAX_MESSAGE_BYTES = 256 * 2**20
HEARTBEAT_SECONDS = 30  # keeps a proxy in front from closing a quiet terminal

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class Unreachable(Refusal):
    status = 502

    def __init__(self) -> None:
        super().__init__(
            "jupyter_unreachable",
            "The session's Jupyter server does not answer.",
            "Try again shortly; the workspace's page says if the session has ended.",
        )


def new_client() -> aiohttp.ClientSession:
    """A client that changes nothing, remembers nothing and never gives up on a slow answer."""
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
    client: aiohttp.ClientSession, request: web.Request, url: URL, headers: CIMultiDict[str]
) -> web.StreamResponse:
    if request.headers.get("Upgrade", "").lower() == "websocket":
        return await _relay_socket(client, request, url, headers)
    try:
        body = request.content if request.body_exists else None
        answer = await client.request(request.method, url, headers=headers, data=body, allow_redirects=False)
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


async def _relay_socket(
    client: aiohttp.ClientSession, request: web.Request, url: URL, headers: CIMultiDict[str]
) -> web.StreamResponse:
    offered = [
        name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",") if name.strip()
    ]
    try:
        # No heartbeat inward: Jupyter pings by itself, and must not be dropped for being too busy to answer.
        inner = await client.ws_connect(
            url, headers=headers, protocols=offered, max_msg_size=MAX_MESSAGE_BYTES
        )
    except aiohttp.WSServerHandshakeError as error:
        return web.Response(status=error.status if error.status >= 400 else 502)
    except (aiohttp.ClientError, OSError):
        raise Unreachable from None

    outer = web.WebSocketResponse(
        protocols=[inner.protocol] if inner.protocol else [],
        max_msg_size=MAX_MESSAGE_BYTES,
        heartbeat=HEARTBEAT_SECONDS,
        compress=False,
    )
    async with inner:
        await outer.prepare(request)
        async with asyncio.TaskGroup() as group:
            group.create_task(_pump(outer, inner))
            group.create_task(_pump(inner, outer))
    return outer


async def _pump(source: Socket, sink: Socket) -> None:
    with suppress(aiohttp.ClientError, OSError):
        async for message in source:
            if message.type is WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type is WSMsgType.BINARY:
                await sink.send_bytes(message.data)
    code = source.close_code or WSCloseCode.OK
    await sink.close(
        code=WSCloseCode.GOING_AWAY if code in (1005, 1006, 1015) else code
    )  # these cannot be sent
