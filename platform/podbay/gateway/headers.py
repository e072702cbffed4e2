"""What may cross the gateway. Podbay's credentials never go in, and a sandbox cannot set Podbay's cookies."""

import re
from urllib.parse import unquote

from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy

from podbay.accounts import tokens

COOKIE = "podbay_gateway"

_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
_NOT_INWARD = _HOP_BY_HOP | {"authorization", "cookie", "proxy-authorization", "forwarded", "x-real-ip"}
# The last two would let a sandbox reach past its own path.
_NOT_OUTWARD = _HOP_BY_HOP | {"proxy-authenticate", "set-cookie", "clear-site-data", "service-worker-allowed"}
_PODBAY_COOKIE = re.compile(r"[\s=]*(__host-|__secure-)?podbay", re.IGNORECASE)
_DOMAIN = re.compile(r";\s*domain\s*=[^;]*", re.IGNORECASE)


def token_in(request: web.Request) -> str:
    """A personal token, if there is one. Lab sends its sandbox's own token in the same places."""
    offered = (tokens.from_header(request.headers.get("Authorization", "")), request.query.get("token", ""))
    return next((token for token in offered if token.startswith(tokens.PREFIX)), "")


def passes_in(request: web.Request) -> tuple[str, ...]:
    """All of them, so that a cookie planted by a script cannot hide the real one."""
    pairs = (cookie.partition("=") for cookie in _cookies(request))
    return tuple(value for name, _, value in pairs if name == COOKIE)[:10]


def inward_target(request: web.Request) -> str:
    path, _, query = request.raw_path.partition("?")
    kept = "&".join(
        pair for pair in query.split("&") if not unquote(pair).startswith(f"token={tokens.PREFIX}")
    )
    return f"{path}?{kept}" if kept else path


def inward(request: web.Request, jupyter_token: str, scheme: str) -> CIMultiDict[str]:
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
    headers["X-Forwarded-Proto"] = scheme
    return headers


def outward(answer: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    headers = CIMultiDict((name, value) for name, value in answer.items() if name.lower() not in _NOT_OUTWARD)
    for cookie in answer.getall("Set-Cookie", ()):
        if not _PODBAY_COOKIE.match(cookie):
            headers.add("Set-Cookie", _DOMAIN.sub("", cookie))
    return headers


def _cookies(request: web.Request) -> list[str]:
    lines = request.headers.getall("Cookie", ())
    return [cookie.strip() for line in lines for cookie in line.split(";") if cookie.strip()]
