"""Every route crossed with every role. A route that is added without an expected answer fails here."""

import copy
import json
import re
from uuid import uuid4

import pytest
from django.db import transaction
from django.urls import URLPattern, get_resolver

from podbay.accounts import tokens
from podbay.api.root import api
from tests.support.world import Api, fresh

ROLES = ["anonymous", "suspended", "host", "stranger", "admin", "owner"]
ALLOWED, SIGN_IN = "allowed", "sign in"

# Who gets what, in the order of ROLES.
OPEN = [ALLOWED] * 6
ANY_ACCOUNT = [SIGN_IN] * 3 + [ALLOWED] * 3
OWNER_ONLY = [SIGN_IN] * 3 + [404, 404, ALLOWED]
ADMIN_ONLY = [SIGN_IN] * 3 + [403, ALLOWED, 403]
HOSTS_ONLY = [SIGN_IN] * 2 + [ALLOWED] + [SIGN_IN] * 3

EXPECTED = {
    r"/(healthz|readyz)|/api/v1/(docs|openapi\.json)": OPEN,
    r"/accounts/(login|logout|signup|inactive|link|3rdparty|social|oidc).*": OPEN,
    r"/accounts/(confirm-email|password/reset|reauthenticate/code).*": OPEN,
    r"/accounts/(email|reauthenticate|password/(change|set))/": ANY_ACCOUNT,
    r"/|/workspaces/new/|/account/": ANY_ACCOUNT,
    r"/api/v1/(workspaces|me|projects|tokens|machine-types|images|templates)": ANY_ACCOUNT,
    r"(/api/v1)?/(workspaces|sessions|enter|tokens|account/tokens)/\{.*": OWNER_ONLY,
    r"(/api/v1)?/admin/.*|/metrics": ADMIN_ONLY,
    r"/host/v1/.*": HOSTS_ONLY,
}
VALID_BODIES = {"extend_session": {"seconds": 1}, "change_workspace": {"name": "x"}}


def page_routes(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + re.sub(r"\(\?P<(\w+)>[^)]*\)|<([\w:]+)>", r"{\1\2}", str(entry.pattern)).strip("^$")
        if path.startswith("/api/"):
            continue
        if isinstance(entry, URLPattern):
            yield from ((method, path, None) for method in ("GET", "POST"))
        else:
            yield from page_routes(entry.url_patterns, path)


def api_routes():
    yield from (("GET", path, None) for path in ("/api/v1/docs", "/api/v1/openapi.json"))
    for path, methods in api.get_openapi_schema()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, VALID_BODIES.get(operation["operationId"], {})


def verdict(response):
    if response.status_code == 401 or "/accounts/login/" in response.get("Location", ""):
        return SIGN_IN
    return (
        response.status_code
        if response.status_code in (403, 404, 405) or response.status_code >= 500
        else ALLOWED
    )


def without_effect(client, method, path, body):
    cookies = copy.deepcopy(client.cookies)
    with transaction.atomic():
        response = client.generic(method, path, "" if body is None else json.dumps(body), "application/json")
        transaction.set_rollback(True)
    client.cookies = cookies
    return response


@pytest.fixture
def callers(world):
    """Each role with both of its credentials: a console sign-in, and a token."""
    host, suspended = world.host(), world.user("suspended")
    users = {
        "suspended": suspended,
        "stranger": world.user("stranger"),
        "admin": world.admin(),
        "owner": world.user(),
    }
    callers = {role: (world.console(user), world.api(user).client) for role, user in users.items()}
    type(suspended).objects.filter(pk=suspended.pk).update(is_active=False)
    return callers | {"anonymous": (world.console(None),) * 2, "host": (Api(host.token).client,) * 2}


def test_every_route_with_every_role(world, callers, monkeypatch):
    monkeypatch.setattr("podbay.following.CONFIRMATION_SECONDS", 0)
    monkeypatch.setattr("podbay.following._load", lambda id: session)
    session = world.session(time_limit_seconds=60)
    world.settle()
    session = fresh(session)
    token, _ = tokens.issue(session.user, "spare")
    ids = {
        "workspaces": session.workspace_id,
        "sessions": session.id,
        "tokens": token.id,
        "enter": session.sandbox,
    }

    def fill(match):
        made_up = uuid4() if "uuid" in match[2] or "move" in match[2] else 1
        return f"{match[1]}/{ids.get(match[1], made_up)}"

    wrong = []
    for method, route, body in [*page_routes(), *api_routes()]:
        expected = next((each for pattern, each in EXPECTED.items() if re.fullmatch(pattern, route)), None)
        assert expected, f"{route} has no expected answer"
        path = re.sub(r"\{[\w:]+\}", "1", re.sub(r"([\w-]+)/\{([\w:]+)\}", fill, route))
        for role, wanted in zip(ROLES, expected, strict=True):
            client = callers[role][route.startswith(("/api/", "/host/", "/metrics"))]
            got = verdict(without_effect(client, method, path, body))
            # Outside a person's own things the ids are made up, and so name nothing.
            admitted = (404, SIGN_IN) if expected is OPEN else (404,) if expected is not OWNER_ONLY else ()
            if got not in (wanted, 405, *(admitted if wanted == ALLOWED else ())):
                wrong.append(f"{method} {route} as {role}: {got}, not {wanted}")
    assert not wrong, "\n".join(wrong)


def test_lists_show_nothing_of_other_accounts(world):
    world.workspace(name="Private")
    for other in (world.user("stranger"), world.admin()):
        assert world.api(other)("GET", "/workspaces") == {"items": [], "count": 0}
        assert b"Private" not in world.console(other).get("/").content


def test_the_api_does_not_take_the_consoles_cookie(world):
    assert world.console(world.user()).get("/api/v1/workspaces").status_code == 401
