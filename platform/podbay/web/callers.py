"""Who sent a request, for sharing the web server out. It grants nothing: views do their own checks."""

from collections import OrderedDict
from collections.abc import Mapping

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import DatabaseError, InterfaceError
from django.http.cookie import parse_cookie

from podbay.accounts import tokens
from podbay.settings.config import config
from podbay.web.database import query
from workspaces.access.tokens import digest
from workspaces.fleet import hosts

MAX_REMEMBERED = 20_000
HOST = "host "  # how a host's name as a caller begins

_remembered: OrderedDict[str, str] = OrderedDict()


async def identify(headers: Mapping[str, str], peer: str) -> str:
    """Name the account whose token or cookie this is; or else the host, or the sender's address."""
    token = tokens.from_header(headers.get("authorization", ""))
    cookie = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME, "")
    if not token and not cookie:
        return _address(headers, peer)
    key = digest(f"{token}\n{cookie}")
    if key not in _remembered:
        try:
            caller = await query(_look_up, token, cookie)
        except (DatabaseError, InterfaceError):  # the view will say so
            caller = None
        if caller is None:
            return _address(headers, peer)
        _remembered[key] = caller
        if len(_remembered) > MAX_REMEMBERED:
            _remembered.popitem(last=False)
    return _remembered[key]


def _look_up(token: str, cookie: str) -> str | None:
    if token and not token.startswith(tokens.PREFIX):
        host = hosts.authenticate(token)
        return HOST + host.name if host else None
    if token:
        user = tokens.authenticate(token)
        user_id = user and user.pk
    else:
        user_id = SessionStore(cookie).get(SESSION_KEY) if cookie.isalnum() else None
    return f"account {user_id}" if user_id else None


def _address(headers: Mapping[str, str], peer: str) -> str:
    forwarded, proxies = headers.get("x-forwarded-for", "").split(","), config().proxy_count
    sender = forwarded[-proxies].strip() if 0 < proxies <= len(forwarded) else ""
    return f"address {sender or peer}"
