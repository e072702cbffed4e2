"""The gateway's one handler: find the sandbox in the path, admit the caller, and relay."""

import asyncio
import re
from collections.abc import AsyncIterator
from urllib.parse import unquote, urlsplit

import uvloop
from aiohttp import ClientSession, web
from yarl import URL

from podbay.gateway import browsers, controls, headers, static_files, tls
from podbay.gateway.admission import Admission, Caller, Ended
from podbay.gateway.relay import new_client, relay
from podbay.settings.config import config
from podbay.web import links, problems
from podbay.web.connections import ConnectionLimit
from workspaces.errors import NotFound, Refusal
from workspaces.models import Endpoint

ADMISSION = web.AppKey("admission", Admission)
CONNECTIONS = web.AppKey("connections", ConnectionLimit)
CLIENT = web.AppKey("client", ClientSession)

_SANDBOX_PATH = re.compile(r"/s/(?P<sandbox>[0-9a-f]{32})(?:/(?P<page>.*))?")
_OWN_ROUTES = f"{links.GATEWAY_ROUTES}/"


def serve(address: str, port: int) -> None:
    """Run the gateway until the process is told to end."""
    web.run_app(
        make_app(),
        host=address,
        port=port,
        print=None,
        access_log=None,  # addresses hold tickets and tokens
        handler_cancellation=True,
        shutdown_timeout=1,
        keepalive_timeout=90,  # longer than proxies keep theirs, so that it is they who close
        backlog=1024,
        loop=uvloop.new_event_loop(),
    )


def make_app() -> web.Application:
    """Make the gateway's application, with its routes."""
    app = web.Application(
        handler_args={"auto_decompress": False, "max_line_size": 2**16, "max_field_size": 2**16}
    )
    app.cleanup_ctx.append(_resources)
    app.router.add_get("/healthz", _healthz)
    app.router.add_get(static_files.ROUTE, static_files.handle)
    app.router.add_route("*", "/{path:(?s:.*)}", _handle)
    return app


async def _resources(app: web.Application) -> AsyncIterator[None]:
    app[ADMISSION] = Admission()
    app[CONNECTIONS] = ConnectionLimit(files_each=2)  # one to the caller, and one to the sandbox
    watch = asyncio.create_task(app[ADMISSION].keep_watch())
    async with new_client() as app[CLIENT]:
        yield
    watch.cancel()


async def _healthz(request: web.Request) -> web.Response:
    return web.Response(text="alive\n")


async def _handle(request: web.Request) -> web.StreamResponse:
    try:
        return await _route(request)
    except web.HTTPException:
        raise
    except Exception as error:
        refusal = error if isinstance(error, Refusal) else problems.for_fault(error)
        if browsers.is_navigation(request):
            return web.Response(status=refusal.status, text=f"{refusal.detail} {refusal.remedy}\n")
        # Jupyter's clients show `message`.
        body = {**problems.document(refusal), "message": f"{refusal.detail} {refusal.remedy}"}
        response = web.json_response(body, status=refusal.status, content_type=problems.CONTENT_TYPE)
        if isinstance(refusal, problems.TooMany):
            response.force_close()  # a connection that is kept would still take a file
        return response


async def _route(request: web.Request) -> web.StreamResponse:
    path = request.raw_path.partition("?")[0]
    if {".", ".."} & set(re.split(r"[/\\]", unquote(path))):
        raise Refusal("invalid_request", "The path holds a . or .. segment.", "Write it without.")
    if path == "/":
        raise web.HTTPFound(config().console_url)
    if not (match := _SANDBOX_PATH.fullmatch(path)):
        raise NotFound("session")
    sandbox, page = match["sandbox"], match["page"] or ""

    token = headers.token_in(request)
    caller = Caller(sandbox, token) if token else Caller(sandbox, cookies=headers.cookies_in(request))
    in_browser = browsers.is_navigation(request)
    try:
        if page == f"{_OWN_ROUTES}enter":
            return await browsers.enter(request, sandbox)
        if in_browser and headers.has_token_in_address(request):  # a page must load on its own origin
            raise problems.Unauthenticated
        grant = await request.app[ADMISSION].admit(caller)
        if not token:
            browsers.check_origin(request, grant.session)
    except (problems.Unauthenticated, Ended):
        if not in_browser:
            raise
        wanted = headers.inward_target(request).removeprefix(f"/s/{sandbox}").removeprefix("/")
        return browsers.to_console(
            sandbox, request.query.get("page", "") if page.startswith(_OWN_ROUTES) else wanted
        )

    with request.app[CONNECTIONS].counted(f"account {grant.user.pk}"):
        if page.startswith(_OWN_ROUTES):
            return await controls.handle(request, page.removeprefix(_OWN_ROUTES), grant)
        with request.app[ADMISSION].watched(caller):
            return await _to_sandbox(request, grant.jupyter)


async def _to_sandbox(request: web.Request, jupyter: Endpoint) -> web.StreamResponse:
    pinned = tls.trusting_only(jupyter.certificate) if jupyter.certificate else None
    sandbox_origin = URL.build(scheme="https" if pinned else "http", host=jupyter.address, port=jupyter.port)
    url = URL(f"{sandbox_origin}{headers.inward_target(request)}", encoded=True)
    inward = headers.inward(request, jupyter.token, urlsplit(config().gateway_url).scheme)
    if browsers.is_navigation(request):
        inward.update(static_files.offer())
    return await relay(request.app[CLIENT], request, url, inward, pinned)
