"""Deployments over gRPC. The key selects one, and each message goes to its server as an HTTP request.

No message is parsed here: the server knows the protocols, and the gateway none.
"""

import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

import aiohttp
import grpc
from aiohttp import web

from podbay.accounts import tokens
from podbay.gateway.deployments.dispatcher import MAX_REQUEST_BYTES, TOKEN_HEADER, Dispatcher
from podbay.gateway.deployments.over_http import MAX_KEY_LENGTH
from podbay.gateway.deployments.targets import Caller, NoKey, NotServing
from podbay.gateway.relay import Unreachable, locate
from podbay.gateway.resources import DISPATCHER
from podbay.web import problems
from workspaces.errors import Refusal
from workspaces.models import Endpoint

MAX_ANSWER_BYTES = 256 * 2**20
MAX_MESSAGE_LENGTH = 1000  # clients refuse long metadata

_METHOD = re.compile(r"/[A-Za-z][\w.]{0,200}/\w{1,100}", re.ASCII)
_CODES = {str(code.value[0]): code for code in grpc.StatusCode}
_FOR_STATUS = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    502: grpc.StatusCode.UNAVAILABLE,
    503: grpc.StatusCode.UNAVAILABLE,
}


class _Answer(NamedTuple):
    code: grpc.StatusCode
    message: str
    body: bytes = b""


async def listen(address: str, port: int, app: web.Application) -> AsyncIterator[None]:
    """Serve gRPC for as long as the gateway runs."""
    options = [("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)]
    server = grpc.aio.server(handlers=[_AnyMethod(app[DISPATCHER])], options=options)
    server.add_insecure_port(f"[{address}]:{port}" if ":" in address else f"{address}:{port}")
    await server.start()
    yield
    await server.stop(grace=1)


class _AnyMethod(grpc.GenericRpcHandler):
    """Takes every call as a stream, which a single message is too. So no message is read before the key."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def service(self, call: Any) -> Any:
        if not _METHOD.fullmatch(call.method):
            return None
        return grpc.stream_stream_rpc_method_handler(partial(self._serve, call.method))

    async def _serve(self, method: str, messages: AsyncIterator[bytes], context: Any) -> None:
        try:
            failure = await self._pass_on(method, messages, context)
        except Exception as error:
            refusal = error if isinstance(error, Refusal) else problems.for_fault(error)
            failure = _Answer(_FOR_STATUS.get(refusal.status, grpc.StatusCode.INTERNAL), str(refusal))
            if isinstance(refusal, NotServing) and refusal.retry_seconds:
                context.set_trailing_metadata((("retry-after", str(refusal.retry_seconds)),))
        if failure:
            context.set_code(failure.code)
            context.set_details(failure.message[:MAX_MESSAGE_LENGTH])

    async def _pass_on(self, method: str, messages: AsyncIterator[bytes], context: Any) -> _Answer | None:
        """Have each message answered, and give the first answer that is an error."""
        key = tokens.from_header(dict(context.invocation_metadata()).get("authorization", ""))
        if not 0 < len(key) <= MAX_KEY_LENGTH:
            raise NoKey
        caller = Caller(None, key)
        if (await self._dispatcher.admission.admit(caller)).server == "command":
            return _Answer(grpc.StatusCode.UNIMPLEMENTED, "A deployment of a command serves only HTTP.")
        async for message in messages:
            exchange = partial(self._exchange, method, message)
            answer = await self._dispatcher.send(caller, exchange, lambda it: it.code != grpc.StatusCode.OK)
            if answer.code != grpc.StatusCode.OK:
                return answer
            await context.write(answer.body)
        return None

    async def _exchange(self, method: str, message: bytes, server: Endpoint) -> _Answer:
        url, tls = locate(server, f"/grpc{method}")
        headers = {TOKEN_HEADER: server.token}
        try:
            async with self._dispatcher.client.post(
                url,
                data=aiohttp.BytesPayload(message),
                headers=headers,
                allow_redirects=False,
                ssl=tls or True,
            ) as answer:
                if answer.content_length is None or answer.content_length > MAX_ANSWER_BYTES:
                    return _Answer(
                        grpc.StatusCode.RESOURCE_EXHAUSTED, "The answer is too large. Send a smaller batch."
                    )
                code = _CODES.get(answer.headers.get("Grpc-Status", ""), grpc.StatusCode.INTERNAL)
                return _Answer(code, unquote(answer.headers.get("Grpc-Message", "")), await answer.read())
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(error) from None
