"""The gateway's one handler: find the sandbox, the app or the deployment, admit the caller, and relay."""

import re
from functools import partial
from urllib.parse import unquote

import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler

from podbay.gateway import apps, browsers, controls, headers, resources, static_files
from podbay.gateway.admission import Caller, Ended
from podbay.gateway.deployments import over_http
from podbay.gateway.relay import relay
from podbay.gateway.resources import ADMISSION, CLIENT, CONNECTIONS
from podbay.gateway.ssh import by_token
from podbay.settings.config import config
from podbay.web import links, problems
from workspaces.errors import NotFound, Refusal
from workspaces.models import Endpoint

_SANDBOX_PATH = re.compile(r"/s/(?P<sandbox>[0-9a-f]{32})(?:/(?P<page>.*))?")
_OWN_ROUTES = f"{links.GATEWAY_ROUTES}/"


def serve(address: str, port: int, ssh_port: int | None, grpc_port: int | None) -> None:
    """Run the gateway until the process is told to end. With their ports, it serves SSH and gRPC too."""
    app = make_app()
    if ssh_port:
        from podbay.gateway.ssh import jump_host

        app.cleanup_ctx.append(partial(jump_host.listen, address, ssh_port))
    if grpc_port:
        from podbay.gateway.deployments import over_grpc

        app.cleanup_ctx.append(partial(over_grpc.listen, address, grpc_port))
    web.run_app(
        app,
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
    app.cleanup_ctx.append(resources.hold)
    app.middlewares.append(_apps_first)
    app.router.add_get("/healthz", _healthz)
    app.router.add_get(static_files.ROUTE, static_files.handle)
    app.router.add_route("*", "/{path:(?s:.*)}", _handle)
    return app


async def _healthz(request: web.Request) -> web.Response:
    return web.Response(text="alive\n")


@web.middleware
async def _apps_first(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Leave every path of an app's origin to the app, even /healthz."""
    is_an_apps = links.App.at(request.host) or links.deployment_at(request.host)
    return await (_handle if is_an_apps else handler)(request)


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
    if app := links.App.at(request.host):
        return await apps.handle(request, app)
    if deployment_id := links.deployment_at(request.host):
        return await over_http.for_browser(request, deployment_id)
    if path.startswith(links.DEPLOYMENTS):
        return await over_http.with_key(request)
    if path == "/":
        raise web.HTTPFound(config().console_url)
    if path.startswith(by_token.PATH):
        return await by_token.handle(request)
    if not (match := _SANDBOX_PATH.fullmatch(path)):
        raise NotFound("session")
    sandbox, page = match["sandbox"], match["page"] or ""

    token = headers.token_in(request)
    caller = Caller(sandbox, token) if token else Caller(sandbox, cookies=headers.cookies_in(request))
    in_browser = browsers.is_navigation(request)
    is_entrance = page == f"{_OWN_ROUTES}enter"
    try:
        if is_entrance:
            return await browsers.enter(request, sandbox)
        if in_browser and headers.has_token_in_address(request):  # a page must load on its own origin
            raise problems.Unauthenticated
        grant = await request.app[ADMISSION].admit(caller)
        if not token:
            browsers.check_origin(request, links.browser_origin(grant.session.volume_id))
    except (problems.Unauthenticated, Ended):
        if not in_browser:
            raise
        wanted = headers.inward_target(request).removeprefix(f"/s/{sandbox}").removeprefix("/")
        return browsers.to_console(sandbox, request.query.get("page", "") if is_entrance else wanted)

    with request.app[CONNECTIONS].counted(f"account {grant.user.pk}"):
        if page.startswith(_OWN_ROUTES):
            if to_app := apps.ROUTE.fullmatch(route := page.removeprefix(_OWN_ROUTES)):
                return await apps.lead_to_app(request, to_app, grant)
            return await controls.handle(request, route, grant)
        with request.app[ADMISSION].watched(caller):
            return await _to_sandbox(request, grant.jupyter)


async def _to_sandbox(request: web.Request, jupyter: Endpoint) -> web.StreamResponse:
    inward = headers.inward(request, jupyter.token)
    if browsers.is_navigation(request):
        inward.update(static_files.offer())
    return await relay(request.app[CLIENT], request, jupyter, headers.inward_target(request), inward)
