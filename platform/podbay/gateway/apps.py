"""Web apps: each port of a workspace has an origin of its own, behind the same sign-in as its Jupyter.

A browser with no cookie there goes to Jupyter's origin, whose own cookie gets it a ticket. So a frame in a
cell never has to visit the console.
"""

import re
from urllib.parse import urlencode

from aiohttp import web
from multidict import CIMultiDict

from podbay.accounts import gateway_tickets, tokens
from podbay.gateway import browsers, headers
from podbay.gateway.admission import Caller, Grant, sessions_at
from podbay.gateway.relay import Unreachable, relay
from podbay.gateway.resources import ADMISSION, APPS_CLIENT, CONNECTIONS
from podbay.settings.config import config
from podbay.web import links, problems
from podbay.web.database import query
from podbay.web.links import App
from workspaces.errors import Forbidden, NotFound

APPS_AUTHORIZATION = "X-Podbay-App-Authorization"
ROUTE = re.compile(r"(?P<purpose>apps|app-sign-in)/(?P<port>[0-9]{1,5})(?:/.*)?")


async def handle(request: web.Request, app: App) -> web.StreamResponse:
    """Answer a request to an app's origin."""
    if "Service-Worker" in request.headers:  # it would outlast the session, and see the next one's ticket
        raise Forbidden("service_worker", "An app cannot have a service worker.", "Run it without one.")
    token = headers.token_in(request)
    caller = Caller(app.workspace_id, token, () if token else headers.cookies_in(request))
    in_browser = browsers.is_navigation(request)
    if request.path == links.APP_ENTRANCE:
        return await _enter(request, app)
    try:
        if in_browser and headers.has_token_in_address(request):
            raise problems.Unauthenticated
        grant = await request.app[ADMISSION].admit(caller)
    except problems.Unauthenticated:
        if not in_browser:
            raise
        return await _to_sign_in(request, app)
    if not token:
        browsers.check_origin(request, app.origin)
    with request.app[CONNECTIONS].counted(f"account {grant.user.pk}"), request.app[ADMISSION].watched(caller):
        try:
            return await _to_app(request, app, grant)
        except Unreachable:  # its session has just ended, or its host is away: that page says which
            if not in_browser:
                raise
            return browsers.redirect(links.workspace_page(app.workspace_id))


async def lead_to_app(request: web.Request, route: re.Match[str], grant: Grant) -> web.Response:
    """Redirect from `apps/PORT/PAGE` on Jupyter's origin, or with a ticket from `app-sign-in/PORT/PAGE`."""
    app, base = App(grant.session.volume_id, int(route["port"])), links.base_path(grant.session)
    prefix = f"{base}{links.GATEWAY_ROUTES}/{route['purpose']}/{route['port']}"
    page = headers.inward_target(request).removeprefix(prefix).removeprefix("/")
    if not config().origin_per_workspace:
        return browsers.redirect(f"{base}proxy/{app.port}/{page}")
    if route["purpose"] == "apps":
        return browsers.redirect(f"{app.origin}/{page}")
    if not (ticket := await query(gateway_tickets.pass_on, headers.cookies_in(request), grant.session)):
        raise problems.Unauthenticated
    return browsers.redirect(
        f"{app.origin}{links.APP_ENTRANCE}?{urlencode({'ticket': ticket, 'page': page})}"
    )


async def _to_sign_in(request: web.Request, app: App) -> web.Response:
    if not (session := (await query(sessions_at, [app.workspace_id])).get(app.workspace_id)):
        return browsers.redirect(links.workspace_page(app.workspace_id))
    routes = links.browser_origin(app.workspace_id) + links.base_path(session) + links.GATEWAY_ROUTES
    return browsers.redirect(f"{routes}/app-sign-in/{app.port}{headers.inward_target(request)}")


async def _enter(request: web.Request, app: App) -> web.Response:
    if not (session := (await query(sessions_at, [app.workspace_id])).get(app.workspace_id)):
        raise NotFound("session")
    return await browsers.redeem(request, session, app.origin, "/")


async def _to_app(request: web.Request, app: App, grant: Grant) -> web.StreamResponse:
    def allow_only_own_frames(answer: CIMultiDict[str]) -> None:
        answer.popall("X-Frame-Options", None)  # which Django, for one, sets so as to refuse a cell's frame
        answer.add(
            "Content-Security-Policy", f"frame-ancestors 'self' {links.browser_origin(app.workspace_id)}"
        )

    inward = headers.inward(request, grant.jupyter.token)
    inward["X-Forwarded-Host"] = request.host
    if (authorization := request.headers.get("Authorization")) and tokens.PREFIX not in authorization:
        inward[APPS_AUTHORIZATION] = authorization
    target = f"{links.base_path(grant.session)}podbay/apps/{app.port}{headers.inward_target(request)}"
    return await relay(
        request.app[APPS_CLIENT], request, grant.jupyter, target, inward, allow_only_own_frames
    )
