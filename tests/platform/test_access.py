"""Every route crossed with every role. A route that is added without an expected answer fails here."""

import copy
import json
import re
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.urls import URLPattern, get_resolver

from podbay.accounts import tokens
from podbay.api.root import api
from tests.support.jobs import ipujob, submit
from tests.support.lock_order import rolled_back
from tests.support.world import Api
from workspaces.models import Event, Project, Role
from workspaces.projects import actions as projects
from workspaces.projects import secrets
from workspaces.storage import trash

ROLES = ["anonymous", "suspended", "host", "stranger", "admin", "owner"]
ALLOWED, SIGN_IN = "allowed", "sign in"

# Who gets what, in the order of ROLES.
OPEN = [ALLOWED] * 6
ANY_ACCOUNT = [SIGN_IN] * 3 + [ALLOWED] * 3
OWNER_ONLY = [SIGN_IN] * 3 + [404, 404, ALLOWED]
OWNER_OR_ADMIN = [SIGN_IN] * 3 + [404, ALLOWED, ALLOWED]
ADMIN_ONLY = [SIGN_IN] * 3 + [403, ALLOWED, 403]
HOSTS_ONLY = [SIGN_IN] * 2 + [ALLOWED] + [SIGN_IN] * 3

EXPECTED = {
    r"/(healthz|readyz|help/.*)|/api/v1/(docs|openapi\.json)": OPEN,
    r"/accounts/(login|logout|signup|inactive|link|3rdparty|social|oidc).*": OPEN,
    r"/accounts/(confirm-email|password/reset|reauthenticate/code).*": OPEN,
    r"/accounts/(email|reauthenticate|password/(change|set|choose))/": ANY_ACCOUNT,
    r"/trash/empty(-jobs)?/": ANY_ACCOUNT,
    r"/api/v1/trash/\{id\}|/trash/\{uuid:id\}/purge/": OWNER_OR_ADMIN,
    r"/|/launch|/(workspaces|jobs|projects)/new/|/(account|jobs|projects|trash)/": ANY_ACCOUNT,
    r"/api/v1/(workspaces|jobs|trash(/jobs)?|me|projects|tokens|machine-types|images|templates)": ANY_ACCOUNT,
    r"(/api/v1)?/(workspaces|sessions|jobs|projects|trash|enter|tokens|account/tokens)/\{.*": OWNER_ONLY,
    r"(/api/v1)?/admin/.*|/metrics": ADMIN_ONLY,
    r"/host/v1/.*": HOSTS_ONLY,
}
VALID_BODIES = {
    "extend_session": {"seconds": 1},
    "change_workspace": {"name": "x"},
    "run_as_job": {"path": "x.py"},
    "rename_project": {"name": "x"},
    "set_member": {"role": "owner"},
    "store_secret": {"value": "x"},
}
# All that a project's viewer may do beside reading. None changes the project.
OPEN_TO_VIEWERS = {"fork_workspace"}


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
    with rolled_back():
        response = client.generic(method, path, "" if body is None else json.dumps(body), "application/json")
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


@pytest.fixture
def path_for(world, callers, monkeypatch):
    """Fills a route in with the things of a project that has one owner."""
    monkeypatch.setattr("podbay.streams.session_events.CONFIRMATION_SECONDS", 0)
    monkeypatch.setattr("podbay.streams.archives.WAIT_SECONDS", 0)
    monkeypatch.setattr(
        "podbay.streams.session_events._load", lambda ids: {session.id: SimpleNamespace(session=session)}
    )
    owner = world.user()
    project = projects.create("Shared", actor=owner)
    workspace, deleted = (world.workspace(project="Shared", time_limit_seconds=60) for _ in range(2))
    job = submit(ipujob(), actor=owner, project="Shared")
    world.settle()
    trash.delete(deleted, actor=owner)
    session = workspace.sessions.get()
    ids = {
        "workspaces": workspace.id,
        "trash": deleted.id,
        "sessions": session.id,
        "jobs": job.id,
        "workers": 0,
        "help": "index.html",
        "projects": project.id,
        "tokens": tokens.issue(owner, "spare")[0].id,
        "enter": session.sandbox,
        "username": owner.username,
        "int:member_id": project.memberships.get().id,
        "name": "TOKEN",
        "int:secret_id": secrets.store(project, "TOKEN", "x", actor=owner).id,
    }

    def fill(match):
        made_up = uuid4() if "uuid" in match[2] else 1
        return f"{match[1]}/{ids.get(match[1], ids.get(match[2], made_up))}"

    return lambda route: re.sub(r"\{[\w:]+\}", "1", re.sub(r"([\w-]+)/\{([\w:]+)\}", fill, route))


def test_every_route_with_every_role(callers, path_for):
    wrong = []
    for method, route, body in [*page_routes(), *api_routes()]:
        expected = next((each for pattern, each in EXPECTED.items() if re.fullmatch(pattern, route)), None)
        assert expected, f"{route} has no expected answer"
        path = path_for(route)
        for role, wanted in zip(ROLES, expected, strict=True):
            client = callers[role][route.startswith(("/api/", "/host/", "/metrics"))]
            got = verdict(without_effect(client, method, path, body))
            # Outside a person's own things the ids are made up, and so name nothing.
            names_nothing = expected not in (OWNER_ONLY, OWNER_OR_ADMIN)
            admitted = (404, SIGN_IN) if expected is OPEN else (404,) if names_nothing else ()
            if got not in (wanted, 405, *(admitted if wanted == ALLOWED else ())):
                wrong.append(f"{method} {route} as {role}: {got}, not {wanted}")
    assert not wrong, "\n".join(wrong)


def test_a_viewer_reads_everything_and_changes_nothing(world, path_for):
    viewer, project = world.user("viewer"), Project.objects.get(name="Shared")
    projects.set_member(project, "viewer", Role.VIEWER, actor=world.user())
    client, console = world.api(viewer).client, world.console(viewer)
    operations = api.get_openapi_schema()["paths"]
    for method, route, body in api_routes():
        if re.match(r"/api/v1/(workspaces|sessions|jobs|projects|trash)/\{", route):
            may = method == "GET" or operations[route][method.lower()]["operationId"] in OPEN_TO_VIEWERS
            got = verdict(without_effect(client, method, path_for(route), body))
            assert got == (ALLOWED if may else 403), f"{method} {route}"

    events = Event.objects.count()
    for method, route, _ in page_routes():
        if method == "POST" and re.match(r"/(workspaces|sessions|jobs|projects|trash)/\{", route):
            fields = {"name": "x", "path": "x.py", "username": "viewer", "role": "owner", "value": "x"}
            console.post(path_for(route), {} if "fork" in route else fields | {"time_limit_seconds": "1h"})
    assert Event.objects.count() == events
    assert "ticket" not in console.get(path_for("/workspaces/{id}/open/"))["Location"]


def test_lists_show_nothing_of_other_accounts(world):
    world.workspace(name="Private")
    for other in (world.user("stranger"), world.admin()):
        assert world.api(other)("GET", "/workspaces") == {"items": [], "count": 0}
        assert b"Private" not in world.console(other).get("/").content


def test_the_api_does_not_take_the_consoles_cookie(world):
    assert world.console(world.user()).get("/api/v1/workspaces").status_code == 401
