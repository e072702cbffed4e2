"""The web server's application: Django, behind limits on what one caller may take.

They come first because Django reads a whole body to disk, and starts a thread, before any view can refuse.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest
from django.http.response import HttpResponseBase

from podbay.hostlink import transfers
from podbay.web import callers, fair_shares, problems
from podbay.web.connections import ConnectionLimit
from workspaces import protocol
from workspaces.errors import Refusal
from workspaces.wording import size

_STREAM = "podbay.stream"


class _Handler(ASGIHandler):
    """Django's handler, with fewer threads and fewer hops between them."""

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        """Run all middleware and the view in one go. Django would change threads for each hook."""
        return await sync_to_async(self.get_response)(request)

    async def send_response(self, response: Any, send: Any) -> None:
        """Hand a stream back unsent. Django would keep a thread for it for as long as it stays open."""
        if response.streaming and response.is_async:
            await send({"type": _STREAM, "response": response})
        else:
            await super().send_response(response, send)

    async def send_stream(self, response: Any, receive: Any, send: Any) -> None:
        """Send a stream until it ends, or its caller has gone."""
        sending = asyncio.create_task(super().send_response(response, send))
        leaving = asyncio.create_task(receive())  # after the body, only a disconnection can come
        try:
            await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            sending.cancel()
            leaving.cancel()
        with suppress(asyncio.CancelledError):
            await sending


_django = _Handler()
_connections = ConnectionLimit(files_each=1)
_TRANSFERS = protocol.TRANSFER_PATH.format(id="")


async def application(scope: Any, receive: Any, send: Any) -> None:
    """Serve one request."""
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    if scope["method"] == "PUT" and scope["path"].startswith(_TRANSFERS):
        return await _take_upload(headers, scope["path"].removeprefix(_TRANSFERS), receive, send)
    caller = await callers.identify(headers, scope["client"][0] if scope.get("client") else "")
    try:
        _check_size(int(headers.get("content-length", 0)))
        with _connections.counted(caller):
            is_report = scope["path"] == protocol.SYNC_PATH and caller.startswith(callers.HOST)
            await _Request(fair_shares.Turn(fair_shares.share_of(caller), is_report), receive, send).run(
                scope
            )
    except Refusal as refusal:
        await _refuse(send, refusal)


class _Request:
    """Counts a request's body, and holds it back until one of its caller's turns is free."""

    def __init__(self, turn: fair_shares.Turn, receive: Any, send: Any) -> None:
        self._turn, self._share, self._receive, self._send = turn, turn.share, receive, send
        self._body_bytes = 0
        self._stream: Any = None

    async def run(self, scope: Any) -> None:
        fair_shares.current_turn.set(self._turn)
        try:
            await _django(scope, self.receive, self.send)
            if self._stream:
                await _django.send_stream(self._stream, self._receive, self._send)
        finally:
            fair_shares.current_turn.set(None)
            self._turn.give_back()
            self._share.body_bytes -= self._body_bytes

    async def receive(self) -> Any:
        message = await self._receive()
        if message["type"] != "http.request":
            return message
        if length := len(message.get("body", b"")):
            self._body_bytes += length
            self._share.body_bytes += length
            _check_size(self._body_bytes)
            if self._share.body_bytes > fair_shares.MAX_BODY_BYTES:
                detail = f"Your unanswered requests hold over {size(fair_shares.MAX_BODY_BYTES)}."
                raise problems.TooMany("too_much_at_once", detail, "Send fewer at a time.")
        if not message.get("more_body"):  # only now, so that a slow sender holds no turn
            await self._turn.take()
        return message

    async def send(self, message: Any) -> None:
        self._turn.give_back()
        if message["type"] == _STREAM:
            self._stream = message["response"]
        else:
            await self._send(message)


async def _take_upload(headers: dict[str, str], id: str, receive: Any, send: Any) -> None:
    try:
        await transfers.receive(headers.get("authorization", ""), id, _body(receive))
    except RequestAborted:
        return
    except Refusal as refusal:
        await _refuse(send, refusal)
    else:
        await send({"type": "http.response.start", "status": HTTPStatus.NO_CONTENT})
        await send({"type": "http.response.body"})


async def _body(receive: Any) -> AsyncIterator[bytes]:
    while (message := await receive())["type"] == "http.request":
        yield message.get("body", b"")
        if not message.get("more_body"):
            return
    raise RequestAborted


def _check_size(length: int) -> None:
    if length > (limit := settings.DATA_UPLOAD_MAX_MEMORY_SIZE):
        raise problems.TooLarge(
            "too_large", f"The request is larger than {size(limit)}.", "Send less at once."
        )


async def _refuse(send: Any, refusal: Refusal) -> None:
    headers = [(b"content-type", problems.CONTENT_TYPE.encode())]
    if isinstance(refusal, problems.TooMany):  # a connection that is kept would still take a file
        headers.append((b"connection", b"close"))
    await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(problems.document(refusal)).encode()})
