"""What may cross the gateway. Podbay's credentials never go in, and a sandbox cannot set Podbay's cookies."""

import re
from urllib.parse import unquote, urlsplit

from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy

from podbay.accounts import tokens
from podbay.settings.config import config

COOKIE = "podbay_gateway"
HOST_KEY = "X-Podbay-Host-Key"  # without which a sandbox takes no SSH connection
MAX_PASS_LENGTH = 64  # what a caller offers is remembered for a while

_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
_NOT_INWARD = _HOP_BY_HOP | {"authorization", "cookie", "proxy-authorization", "forwarded", "x-real-ip"}
_NOT_INWARD |= {HOST_KEY.lower()}  # so that every SSH login takes the route that audits it
# The last two would let a sandbox reach past its own path.
_NOT_OUTWARD = _HOP_BY_HOP | {"proxy-authenticate", "set-cookie", "clear-site-data", "service-worker-allowed"}
_PODBAY_COOKIE = re.compile(r"[^;]*podbay\d*_", re.IGNORECASE)  # whatever padding a parser might strip
_DOMAIN = re.compile(r";\s*domain\s*=[^;]*", re.IGNORECASE)


def token_in(request: web.Request) -> str:
    """Find a personal token, if there is one. Lab sends its sandbox's own token in the same places."""
    offered = (tokens.from_header(request.headers.get("Authorization", "")), request.query.get("token", ""))
    return next((token for token in offered if token.startswith(tokens.PREFIX)), "")


def has_token_in_address(request: web.Request) -> bool:
    return request.query.get("token", "").startswith(tokens.PREFIX)


def cookies_in(request: web.Request) -> tuple[str, ...]:
    """Give all of the gateway's cookies, so that one planted by a script cannot hide the real one."""
    pairs = (cookie.partition("=") for cookie in _cookies(request))
    return tuple(value for name, _, value in pairs if name == COOKIE and len(value) <= MAX_PASS_LENGTH)[:10]


def inward_target(request: web.Request) -> str:
    """Give the path and the query for the sandbox, without a personal token."""
    path, _, query = request.raw_path.partition("?")
    kept = "&".join(
        pair for pair in query.split("&") if not unquote(pair).startswith(f"token={tokens.PREFIX}")
    )
    return f"{path}?{kept}" if kept else path


def inward(request: web.Request, jupyter_token: str) -> CIMultiDict[str]:
    """Give the headers for the sandbox: without Podbay's credentials, and with Jupyter's own token."""
    headers = CIMultiDict(
        (name, value)
        for name, value in request.headers.items()
        if name.lower() not in _NOT_INWARD and not name.lower().startswith(("sec-websocket-", "x-forwarded-"))
    )
    if tokens.PREFIX in headers.get("Referer", ""):
        del headers["Referer"]
    if cookies := [cookie for cookie in _cookies(request) if not _PODBAY_COOKIE.match(cookie)]:
        headers["Cookie"] = "; ".join(cookies)
    headers["Authorization"] = f"token {jupyter_token}"
    headers["X-Forwarded-Proto"] = urlsplit(config().gateway_url).scheme
    return headers


def outward(request: web.Request, answer: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    """Give an answer's headers for the caller, without cookies that could reach beyond the workspace."""
    headers = CIMultiDict((name, value) for name, value in answer.items() if name.lower() not in _NOT_OUTWARD)
    if has_token_in_address(request):
        # Anyone can send a browser to such an address, by a form if not a link, and it may be on the
        # console's host name. So what comes back gets no origin, and sets nothing.
        headers.add("Content-Security-Policy", "sandbox")
        return headers
    for cookie in answer.getall("Set-Cookie", ()):
        if not _PODBAY_COOKIE.match(cookie):
            headers.add("Set-Cookie", _DOMAIN.sub("", cookie))
    return headers


def _cookies(request: web.Request) -> list[str]:
    lines = request.headers.getall("Cookie", ())
    return [cookie.strip() for line in lines for cookie in line.split(";") if cookie.strip()]
