"""A deployment over HTTP: at its address with its key, and at its own origin for those who are signed in."""

import re
from collections.abc import AsyncIterator, Callable
from urllib.parse import urlencode
from uuid import UUID

from aiohttp import web
from multidict import CIMultiDict

from podbay.accounts import tokens
from podbay.gateway import browsers, headers
from podbay.gateway.deployments.dispatcher import MAX_REQUEST_BYTES, TOKEN_HEADER
from podbay.gateway.deployments.targets import Caller, NoKey, NotServing
from podbay.gateway.relay import Unreachable, relay
from podbay.gateway.resources import DISPATCHER
from podbay.settings.config import config
from podbay.web import links, problems
from workspaces.errors import Forbidden, NotFound, Refusal
from workspaces.models import Deployment, Endpoint
from workspaces.wording import size

MAX_KEY_LENGTH = 100
_ADDRESS = re.compile(rf"{links.DEPLOYMENTS}({links.UUID_PATTERN})(?=[/?]|$)")

Headers = CIMultiDict[str]


async def with_key(request: web.Request) -> web.StreamResponse:
    """Answer a request to a deployment's address. Others share that origin, so answers are sandboxed."""
    if not (address := _ADDRESS.match(request.raw_path)):
        return _refuse(request, NotFound("deployment"))
    prefix, key = address[0], tokens.from_header(request.headers.get("Authorization", ""))
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        return _refuse(request, NoKey())

    def sandbox(answer: Headers) -> None:
        answer.popall("Set-Cookie", None)
        answer.add("Content-Security-Policy", "sandbox")
        answer["X-Content-Type-Options"] = "nosniff"
        path = answer.get("Location", "").removeprefix(config().gateway_url)
        if path.startswith("/") and not path.startswith(("//", prefix)):
            answer["Location"] = prefix + path

    inward = _inward(request)
    inward.popall("Cookie", None)
    inward["X-Forwarded-Prefix"] = prefix
    target = "/" + headers.inward_target(request).removeprefix(prefix).removeprefix("/")
    try:
        return await _pass_on(request, Caller(UUID(address[1]), key), target, inward, sandbox)
    except Refusal as refusal:
        return _refuse(request, refusal)


async def for_browser(request: web.Request, deployment_id: UUID) -> web.StreamResponse:
    """Answer a request to a deployment's own origin."""

    def forbid_frames(answer: Headers) -> None:
        answer.add("Content-Security-Policy", "frame-ancestors 'self'")

    origin, target = links.deployment_origin(deployment_id), headers.inward_target(request)
    is_entrance, inward = request.path == links.APP_ENTRANCE, _inward(request)
    if (authorization := request.headers.get("Authorization")) and tokens.PREFIX not in authorization:
        inward["Authorization"] = authorization
    try:
        if "Service-Worker" in request.headers:  # it would outlast the version, and see tickets
            raise Forbidden("service_worker", "An app cannot have a service worker.", "Run it without one.")
        if is_entrance:
            return await browsers.redeem(request, Deployment(pk=deployment_id), origin, "/")
        if not (cookies := headers.cookies_in(request)):
            raise problems.Unauthenticated
        browsers.check_origin(request, origin)
        return await _pass_on(request, Caller(deployment_id, cookies=cookies), target, inward, forbid_frames)
    except Refusal as refusal:
        if isinstance(refusal, problems.Unauthenticated) and browsers.is_navigation(request):
            page = urlencode({"page": request.query.get("page", "") if is_entrance else target[1:]})
            return browsers.redirect(f"{links.deployment_page(deployment_id)}open/?{page}")
        return _refuse(request, refusal)


async def _pass_on(
    request: web.Request,
    caller: Caller,
    target: str,
    inward: Headers,
    amend_answer: Callable[[Headers], None],
) -> web.StreamResponse:
    dispatcher, received = request.app[DISPATCHER], request.content_length or 0

    async def counted_body() -> AsyncIterator[bytes]:
        nonlocal received
        async for block in request.content.iter_any():
            _check_size(received := received + len(block))
            yield block

    async def exchange(server: Endpoint) -> web.StreamResponse:
        inward[TOKEN_HEADER] = server.token
        body = counted_body() if request.content_length is None else None
        try:
            return await relay(dispatcher.client, request, server, target, inward, amend_answer, body)
        except Unreachable:
            _check_size(received)
            raise

    await dispatcher.admission.admit(caller)
    _check_size(received)
    return await dispatcher.send(caller, exchange, lambda answer: answer.status >= 400)


def _inward(request: web.Request) -> Headers:
    inward = headers.inward(request, "")
    del inward["Authorization"]
    inward["X-Forwarded-Host"] = request.host
    return inward


def _check_size(length: int) -> None:
    if length > MAX_REQUEST_BYTES:
        detail = f"The request is larger than {size(MAX_REQUEST_BYTES)}."
        raise problems.TooLarge("too_large", detail, "Send a smaller batch.")


def _refuse(request: web.Request, refusal: Refusal) -> web.Response:
    """Answer with a problem document. The clients of both model protocols show its `error`."""
    more = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
    if isinstance(refusal, NotServing) and refusal.retry_seconds:
        more |= dict.fromkeys(("Retry-After", "Refresh"), str(refusal.retry_seconds))
    if browsers.is_navigation(request):
        return web.Response(status=refusal.status, text=f"{refusal}\n", headers=more)
    body = {**problems.document(refusal), "error": str(refusal)}
    return web.json_response(body, status=refusal.status, content_type=problems.CONTENT_TYPE, headers=more)
