"""Every route crossed with every role. A route that is added without an expected answer fails here."""

import copy
import json
import re
from datetime import timedelta
from functools import cache
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.urls import URLPattern, get_resolver
from django.utils import timezone

from podbay.accounts import invitations, tokens
from podbay.api.root import api
from podbay.gateway.admission import Caller, decide
from tests.support.classroom import reserve
from tests.support.deployments import deploy
from tests.support.jobs import ipujob, submit
from tests.support.lock_order import rolled_back
from tests.support.world import Api, fresh
from workspaces.models import Event, Project, Role
from workspaces.projects import actions as projects
from workspaces.projects import git_keys, members, secrets, variables
from workspaces.projects import trash as project_trash
from workspaces.storage import trash

ROLES = ["anonymous", "suspended", "expired", "host", "stranger", "admin", "owner"]
ALLOWED, SIGN_IN = "allowed", "sign in"

# Who gets what, in the order of ROLES.
OPEN = [ALLOWED] * 7
ANY_ACCOUNT = [SIGN_IN] * 4 + [ALLOWED] * 3
OWNER_ONLY = [SIGN_IN] * 4 + [404, 404, ALLOWED]
OWNER_OR_ADMIN = [SIGN_IN] * 4 + [404, ALLOWED, ALLOWED]
ADMIN_ONLY = [SIGN_IN] * 4 + [403, ALLOWED, 403]
HOSTS_ONLY = [SIGN_IN] * 3 + [ALLOWED] + [SIGN_IN] * 3

EXPECTED = {
    r"/(healthz|readyz|help/.*|join/.*)|/api/v1/(docs|openapi\.json)": OPEN,
    r"/accounts/(login|logout|signup|inactive|link|3rdparty|social|oidc).*": OPEN,
    r"/accounts/(confirm-email|password/reset|reauthenticate/code).*": OPEN,
    r"/accounts/(email|reauthenticate|password/(change|set|choose))/": ANY_ACCOUNT,
    r"/trash/empty(-jobs)?/": ANY_ACCOUNT,
    r"/api/v1/trash/\{id\}|/trash/\{uuid:id\}/purge/": OWNER_OR_ADMIN,
    r"(/api/v1)?/reservations/\{.*": OWNER_OR_ADMIN,
    r"/|/launch|/(workspaces|jobs|projects|reservations)/new/": ANY_ACCOUNT,
    r"/(account|account/secret|jobs|deployments|projects|trash|calendar)/": ANY_ACCOUNT,
    r"/account/(ssh-key|git-key.*)/|/api/v1/(ssh|me/ssh-keys|me/git-key)": ANY_ACCOUNT,
    r"(/api/v1/me|/account)/ssh-keys/\{.*": OWNER_ONLY,
    r"/api/v1/(trash/projects|me/secrets.*|reservations|maintenance|availability)": ANY_ACCOUNT,
    r"(/api/v1)?/(trash/projects|account/secrets)/\{.*": OWNER_ONLY,
    r"/api/v1/(workspaces|jobs|trash(/jobs)?|me|projects|tokens|machine-types|images|templates)": ANY_ACCOUNT,
    r"/api/v1/deployments": ANY_ACCOUNT,
    r"(/api/v1)?/deployments/\{.*": OWNER_ONLY,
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
    "extend_participants": {"seconds": 1},
    **{name: {"value": "x"} for name in ("store_secret", "store_variable", "store_own_secret")},
}
# All that a project's viewer may do beside reading. None changes the project.
OPEN_TO_VIEWERS = {"fork_workspace"}
FOR_OWNERS_EYES = {"list_invitations"}
IN_A_PROJECT = r"(/api/v1)?/(workspaces|sessions|jobs|deployments|projects|trash|reservations|enter)/\{.*"
ONE_PIECE_OF_WORK = r"(/api/v1)?/(workspaces|sessions|jobs|deployments|trash|enter)/\{.*"
FORM = {"name": "x", "path": "x.py", "username": "reader", "role": "owner", "value": "x", "seconds": "1h"}


def page_routes(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + re.sub(r"\(\?P<(\w+)>[^)]*\)|<([\w:]+)>", r"{\1\2}", str(entry.pattern)).strip("^$")
        if path.startswith("/api/"):
            continue
        if isinstance(entry, URLPattern):
            yield from ((method, path, None) for method in ("GET", "POST"))
        else:
            yield from page_routes(entry.url_patterns, path)


@cache
def api_paths():
    return api.get_openapi_schema()["paths"]


def api_routes():
    yield from (("GET", path, None) for path in ("/api/v1/docs", "/api/v1/openapi.json"))
    for path, methods in api_paths().items():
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
    expired, secret = tokens.issue(world.user(), "old")
    type(expired).objects.filter(pk=expired.pk).update(expires_at=timezone.now())
    callers["expired"] = world.console(None), Api(secret).client
    return callers | {"anonymous": (world.console(None),) * 2, "host": (Api(host.token).client,) * 2}


@pytest.fixture
def maker(request, world):
    """Who makes the project's workspaces and jobs: its owner, unless a test asks for a participant."""
    project = projects.create("Shared", actor=world.user())
    if (name := getattr(request, "param", "researcher")) != "researcher":
        members.set_member(project, world.user(name).username, Role.PARTICIPANT, actor=world.user())
    return world.user(name)


@pytest.fixture
def path_for(world, callers, maker, monkeypatch):
    """Fills a route in with the things of a project that has one owner."""
    monkeypatch.setattr("podbay.streams.session_events.CONFIRMATION_SECONDS", 0)
    monkeypatch.setattr("podbay.streams.archives.WAIT_SECONDS", 0)
    monkeypatch.setattr(
        "podbay.streams.session_events._load", lambda ids: {session.id: SimpleNamespace(session=session)}
    )
    owner = world.user()
    project, deleted_project = Project.objects.get(name="Shared"), projects.create("Deleted", actor=owner)
    project_trash.delete(deleted_project, actor=owner)
    workspace, deleted = (world.workspace(maker, project="Shared", time_limit_seconds=60) for _ in range(2))
    job = submit(ipujob(), actor=maker, project="Shared")
    deployment = deploy(world.workspace(maker, project="Shared", start=False), machine_type="IPUx1")[0]
    world.settle()
    trash.delete(deleted, actor=owner)
    session = workspace.sessions.get()
    ids = {
        "workspaces": workspace.id,
        "trash": deleted.id,
        "sessions": session.id,
        "jobs": job.id,
        "deployments": deployment.id,
        "workers": 0,
        "help": "index.html",
        "projects": project.id,
        "tokens": tokens.issue(owner, "spare")[0].id,
        "ssh-keys": owner.ssh_keys.create(name="laptop").id,
        "enter": session.sandbox,
        "username": owner.username,
        "int:member_id": project.memberships.get(user=owner).id,
        "name": "TOKEN",
        "int:secret_id": secrets.store(project, "TOKEN", "x", actor=owner).id,
        "int:variable_id": variables.store(project, "MODE", "x", actor=owner).id,
        "invitations": invitations.issue_link(project, actor=owner).id,
        "reservations": reserve(world, project, 1, actor=owner).id,
    }
    git_keys.store(project, actor=owner)
    in_full = {
        "/trash/projects/": deleted_project.id,
        "/account/secrets/": secrets.store_own("TOKEN", "x", actor=owner).id,
        "{id}/variables/": "MODE",
    }

    def fill(match):
        made_up = uuid4() if "uuid" in match[2] else 1
        return f"{match[1]}/{ids.get(match[1], ids.get(match[2], made_up))}"

    def path_for(route):
        for before, id in in_full.items():
            route = re.sub(rf"(?<={re.escape(before)})\{{[\w:]+\}}", str(id), route)
        return re.sub(r"\{[\w:]+\}", "1", re.sub(r"([\w-]+)/\{([\w:]+)\}", fill, route))

    return path_for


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


def operation_of(method, route):
    return api_paths()[route][method.lower()]["operationId"]


def joins_as(world, role):
    reader = world.user("reader")
    members.set_member(Project.objects.get(name="Shared"), "reader", role, actor=world.user())
    return world.api(reader).client, world.console(reader)


def assert_no_form_changes_anything(console, path_for):
    events = Event.objects.count()
    for method, route, _ in page_routes():
        if method == "POST" and re.fullmatch(IN_A_PROJECT, route):
            console.post(path_for(route), {} if "fork" in route else FORM | {"time_limit_seconds": "1h"})
    assert Event.objects.count() == events
    assert "ticket" not in console.get(path_for("/workspaces/{id}/open/")).get("Location", "")


def test_a_viewer_reads_everything_and_changes_nothing(world, path_for):
    client, console = joins_as(world, Role.VIEWER)
    for method, route, body in api_routes():
        if re.fullmatch(IN_A_PROJECT, route):
            operation = operation_of(method, route)
            may = (method == "GET" and operation not in FOR_OWNERS_EYES) or operation in OPEN_TO_VIEWERS
            got = verdict(without_effect(client, method, path_for(route), body))
            assert got == (ALLOWED if may else 403), f"{method} {route}"
    assert_no_form_changes_anything(console, path_for)


@pytest.mark.parametrize("maker", ["researcher", "classmate"], indirect=True)
def test_a_participant_finds_nobody_elses_work_and_changes_nothing_of_the_project(world, path_for):
    client, console = joins_as(world, Role.PARTICIPANT)
    for method, route, body in [*page_routes(), *api_routes()]:
        is_api = route.startswith("/api/")
        if re.fullmatch(ONE_PIECE_OF_WORK, route):
            expected = (404, 405)
        elif re.fullmatch(IN_A_PROJECT, route) and is_api:
            may = method == "GET" and operation_of(method, route) not in FOR_OWNERS_EYES
            expected = (ALLOWED,) if may else (403, 404)
        else:
            continue
        got = verdict(without_effect(client if is_api else console, method, path_for(route), body))
        assert got in expected, f"{method} {route}"
    assert_no_form_changes_anything(console, path_for)


@pytest.mark.parametrize("maker", ["student"], indirect=True)
def test_a_participant_may_do_everything_with_their_own_work(world, maker, path_for):
    for method, route, body in [*page_routes(), *api_routes()]:
        if re.fullmatch(ONE_PIECE_OF_WORK, route):
            client = world.api(maker).client if route.startswith("/api/") else world.console(maker)
            assert verdict(without_effect(client, method, path_for(route), body)) in (ALLOWED, 405), route


def test_a_read_only_token_reads_what_its_owner_may_and_nothing_else(world, path_for):
    type(world.user()).objects.filter(pk=world.user().pk).update(is_superuser=True)
    full, reading = (Api(tokens.issue(world.user(), "t", read_only=each)[1]).client for each in (False, True))
    for method, route, body in api_routes():
        usual, got = (
            verdict(without_effect(each, method, path_for(route), body)) for each in (full, reading)
        )
        assert got == (usual if method == "GET" else 403), f"{method} {route}"


def test_a_token_for_one_project_reaches_nothing_else_even_for_an_administrator(world, path_for):
    type(world.user()).objects.filter(pk=world.user().pk).update(is_superuser=True)
    projects.create("Other", actor=world.user())
    full = world.api(world.user()).client
    here, elsewhere = (Api(tokens.issue(world.user(), "t", project=name)[1]) for name in ("Shared", "Other"))
    for method, route, body in api_routes():
        usual, inside, outside = (
            verdict(without_effect(each, method, path_for(route), body))
            for each in (full, here.client, elsewhere.client)
        )
        if re.fullmatch(IN_A_PROJECT, route):
            assert (inside, outside) == (usual, 404), f"{method} {route}"
        elif re.match("/api/v1/(admin|tokens|me/)", route) or (method, route) == ("POST", "/api/v1/projects"):
            assert inside == 403, f"{method} {route}"
        elif "{" in route:
            assert inside == 404, f"{method} {route}"

    for path in ("/workspaces", "/jobs", "/deployments", "/trash", "/trash/projects", "/reservations"):
        assert elsewhere("GET", path)["count"] == 0
    [other] = elsewhere("GET", "/projects")["items"]
    assert elsewhere("POST", "/workspaces", {"name": "x", "start": False})["project"] == other["id"]
    elsewhere("POST", "/workspaces", {"name": "x", "project": "researcher"}, expect=422)
    elsewhere("DELETE", "/trash")
    assert [world.api(world.user())("GET", path)["count"] for path in ("/trash", "/trash/projects")] == [1, 1]
    assert here.client.get("/metrics").status_code == 403


def test_a_token_that_expires_makes_no_other(world, clock):
    expires_at = (clock.now + timedelta(hours=1)).isoformat()
    short = Api(world.api(world.user())("POST", "/tokens", {"name": "ci", "expires_at": expires_at})["token"])
    assert short("POST", "/tokens", {"name": "for ever"}, expect=403)["code"] == "limited_token"
    clock.advance(hours=1)
    short("GET", "/me", expect=401)


def test_the_gateway_lets_in_no_participants_classmate_and_no_token_that_is_limited_otherwise(world, course):
    session = world.session(course.ada, project="Course")
    world.settle()

    def decision(user, **limits):
        caller = Caller(fresh(session).sandbox, tokens.issue(user, "t", **limits)[1])
        return getattr(decide([caller])[caller], "status", ALLOWED)

    assert [decision(course.ada), decision(course.ada, project="Course")] == [ALLOWED] * 2
    assert [decision(course.ada, read_only=True), decision(course.teacher)] == [403] * 2
    assert [decision(course.ada, project="ada"), decision(course.ben)] == [404] * 2


def test_lists_show_nothing_of_other_accounts(world):
    world.workspace(name="Private")
    for other in (world.user("stranger"), world.admin()):
        assert world.api(other)("GET", "/workspaces") == {"items": [], "count": 0}
        assert b"Private" not in world.console(other).get("/").content


def test_the_api_does_not_take_the_consoles_cookie(world):
    assert world.console(world.user()).get("/api/v1/workspaces").status_code == 401
