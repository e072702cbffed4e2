"""Browsers at the gateway: the way in, and the checks that Jupyter skips for a request with its token."""

from urllib.parse import urlencode, urlsplit

from aiohttp import web

from podbay.accounts import gateway_tickets
from podbay.gateway.headers import COOKIE
from podbay.settings.config import config
from podbay.web import links, problems
from podbay.web.database import query
from workspaces.errors import Forbidden
from workspaces.models import Session

COOKIE_SECONDS = int(gateway_tickets.COOKIE_LIFE.total_seconds())


def is_navigation(request: web.Request) -> bool:
    """Say whether a browser is opening a page, as opposed to a script asking for something."""
    if request.method != "GET" or "Upgrade" in request.headers:
        return False
    if mode := request.headers.get("Sec-Fetch-Mode"):
        return mode == "navigate"
    return "text/html" in request.headers.get("Accept", "")  # over plain HTTP, browsers send no Sec-Fetch-*


def to_console(sandbox: str, page: str) -> web.Response:
    """Redirect to the console, which signs the person in and sends them back with a ticket, or on to the
    workspace's page.
    """
    return redirect(f"{config().console_url}/enter/{sandbox}/?{urlencode({'page': page})}")


async def enter(request: web.Request, sandbox: str) -> web.Response:
    """Exchange a ticket for the session's cookie, and redirect into Jupyter."""
    session = await query(Session.objects.filter(sandbox=sandbox).first)
    if not session or not _is_at(request, links.browser_origin(session.volume_id)):
        raise problems.Unauthenticated
    return await redeem(request, session, "", links.base_path(session))


async def redeem(request: web.Request, place: gateway_tickets.Place, origin: str, base: str) -> web.Response:
    """Exchange the request's ticket for a cookie for the paths below `base`, and redirect to its page."""
    if not (cookie := await query(gateway_tickets.redeem, request.query.get("ticket", ""), place)):
        raise problems.Unauthenticated
    response = redirect(origin + base + request.query.get("page", ""))
    secure = config().gateway_url.startswith("https:")
    response.set_cookie(
        COOKIE, cookie, path=base, max_age=COOKIE_SECONDS, httponly=True, samesite="Lax", secure=secure
    )
    return response


def check_origin(request: web.Request, own_origin: str) -> None:
    """Refuse a request with a cookie unless a page of the origin that it is for made it.

    A cookie is sent by whichever page asks.
    """
    if not _is_at(request, own_origin):
        raise problems.Unauthenticated
    origin = request.headers.get("Origin")
    only_reads = request.method in ("GET", "HEAD") and "Upgrade" not in request.headers
    if origin is None and only_reads:
        allowed = is_navigation(request) or request.headers.get("Sec-Fetch-Site", "none") in (
            "same-origin",
            "none",
        )
    else:
        allowed = origin == own_origin
    if not allowed:
        raise Forbidden(
            "cross_origin",
            "The request came from a page outside this workspace or app.",
            "Use a personal token instead.",
        )


def _is_at(request: web.Request, origin: str) -> bool:
    return request.host.lower() == urlsplit(origin).netloc


def redirect(location: str) -> web.Response:
    printable = "".join(character for character in location if character.isprintable())
    return web.Response(status=302, headers={"Location": printable, "Cache-Control": "no-store"})
