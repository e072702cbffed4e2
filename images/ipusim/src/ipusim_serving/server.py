"""The HTTP server: bodies, errors, the gateway's gRPC calls, and a graceful end."""

from __future__ import annotations

import asyncio
import json
import signal
import zlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import quote

from google.protobuf.message import DecodeError
from tornado import httpserver, web

from ipusim_serving.errors import (
    InvalidArgument,
    LoadError,
    NotFound,
    RequestError,
    TooLarge,
    Unimplemented,
)

MAX_BODY = 64 * 2**20
TOO_LARGE = f"The request is larger than {MAX_BODY // 2**20} MiB. Send fewer samples at a time."
# An error may quote the request, and gRPC's clients drop an answer with more than 8 KiB of headers.
MAX_GRPC_MESSAGE = 2000

Routes = list[Any]
# By "package.Service/Method": the class of the request message, and what answers it.
Methods = Mapping[str, tuple[Any, Callable[[Any], Awaitable[Any]]]]


# Streamed, since Tornado would otherwise parse the body as a form, which curl says that it is.
@web.stream_request_body
class Handler(web.RequestHandler):
    """Collects a request's body, and answers a RequestError as {"error": ...}."""

    under_way: set[Handler] = set()
    stopping = False

    def prepare(self) -> None:
        self._chunks: list[bytes] = []
        Handler.under_way.add(self)
        length = self.request.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) > MAX_BODY:
            raise TooLarge(TOO_LARGE)

    def data_received(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    async def body(self) -> bytes:
        content = b"".join(self._chunks)
        self._chunks.clear()
        encoding = self.request.headers.get("Content-Encoding", "identity").lower()
        if encoding == "identity":
            return content
        if encoding not in ("gzip", "deflate"):
            raise InvalidArgument(f"Content-Encoding is {encoding}. Use gzip, deflate or none.")
        return await asyncio.to_thread(_decompressed, content)

    def send_json(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(json.dumps(value))

    def finish(self, chunk: Any = None) -> asyncio.Future[None]:
        if Handler.stopping:
            self.set_header("Connection", "close")
        sent = super().finish(chunk)
        sent.add_done_callback(lambda _: Handler.under_way.discard(self))
        return sent

    def on_connection_close(self) -> None:
        super().on_connection_close()
        Handler.under_way.discard(self)

    def log_exception(self, kind: Any, error: Any, traceback: Any) -> None:
        if not isinstance(error, (RequestError, web.HTTPError)):
            super().log_exception(kind, error, traceback)

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1]
        if isinstance(error, RequestError):
            self.set_status(error.http_status)
        self.send_json({"error": str(error)})


def _decompressed(content: bytes) -> bytes:
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)  # takes gzip's header or zlib's
    try:
        plain = decompressor.decompress(content, MAX_BODY + 1)
    except zlib.error as error:
        raise InvalidArgument(f"The body is not compressed as Content-Encoding says: {error}.") from None
    if len(plain) > MAX_BODY:
        raise TooLarge(TOO_LARGE)
    if not decompressor.eof:
        raise InvalidArgument("The compressed body is cut short. Send all of it.")
    return plain


def json_object(content: bytes) -> dict[str, Any]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"The request is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise InvalidArgument("The request must be a JSON object.")
    return value


class UnknownPath(Handler):
    def initialize(self, hint: str) -> None:
        self._hint = hint

    def get(self) -> None:
        raise NotFound(f"This server has nothing at {self.request.path}. {self._hint}")

    post = get


class GrpcCall(Handler):
    """A unary call, which the gateway has turned into a POST of the request message."""

    PATH = "/grpc/(.*)"

    def initialize(self, methods: Methods) -> None:
        self._methods = methods

    async def post(self, name: str) -> None:
        if name not in self._methods:
            raise Unimplemented(f"{name} is not served. These are: {', '.join(self._methods)}.")
        message_class, answer = self._methods[name]
        try:
            request = message_class.FromString(await self.body())
        except (DecodeError, UnicodeDecodeError):
            raise InvalidArgument(f"The request is not a {message_class.DESCRIPTOR.full_name}.") from None
        response = await answer(request)
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("Grpc-Status", 0)
        self.finish(response.SerializeToString())

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1]
        self.set_status(200)
        self.set_header("Grpc-Status", getattr(error, "grpc_status", RequestError.grpc_status))
        self.set_header("Grpc-Message", quote(str(error).encode(errors="replace")[:MAX_GRPC_MESSAGE]))


async def serve(routes: Routes, port: int) -> None:
    """Answer requests until SIGTERM or SIGINT, and then finish those under way."""
    application = web.Application(routes, log_function=lambda handler: None)
    server = httpserver.HTTPServer(application, max_body_size=MAX_BODY)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        server.listen(port, "127.0.0.1", backlog=1024)
    except OSError as error:
        raise LoadError(f"Cannot listen on port {port}: {error.strerror}. Set PORT to a free one.") from None
    print(f"Listening on 127.0.0.1:{port}. The IPUs are simulated.")
    await stop.wait()
    Handler.stopping = True
    server.stop()
    while True:
        await asyncio.sleep(0.05)  # first, so that a request that has arrived unread is counted
        if not Handler.under_way:
            break
    await server.close_all_connections()
