"""The API's conventions, as the contract with outside scripts states them."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from podbay.accounts.models import ApiToken
from podbay.settings.config import config
from tests.support.jobs import ipujob
from tests.support.world import Api
from workspaces.models import Workspace


@pytest.fixture
def api(world):
    world.host()
    return world.api(world.user())


def test_a_name_is_enough(world, api):
    workspace = api("POST", "/workspaces", {"name": "First"}, expect=201)
    defaults = {
        "image": "pytorch",
        "machine_type": "IPUx4",
        "interface": "lab",
        "time_limit_seconds": 21600,
        "warnings": [],
    }
    assert workspace.items() >= defaults.items()
    assert (workspace["session"]["state"], workspace["session"]["url"]) == ("starting", None)
    world.settle()
    session = api("GET", f"/sessions/{workspace['session']['id']}")
    assert session.items() >= {"state": "running", "host": "pod16", "ipu_count": 4, "simulated": True}.items()
    assert session["url"].startswith("http://127.0.0.1:8001/")
    assert session["url"].endswith("/")


def test_start_and_stop_need_no_body_and_may_be_repeated(world, api):
    workspace = api("POST", "/workspaces", {"name": "Later", "start": False})
    path = f"/workspaces/{workspace['id']}"
    assert workspace["session"] is None
    assert api("POST", f"{path}/stop") == workspace
    assert api("POST", f"{path}/start") == api("POST", f"{path}/start", {})
    world.settle()
    assert api("POST", f"{path}/stop") == api("POST", f"{path}/stop")
    world.settle()
    session = api("POST", f"{path}/start", {"machine_type": "CPU", "time_limit_seconds": 10})["session"]
    assert (session["ipu_count"], session["time_limit_seconds"]) == (0, 10)
    assert api("PATCH", path, {"name": "Renamed"})["machine_type"] == "IPUx4"
    assert api("GET", f"{path}/sessions")["count"] == 2
    api("DELETE", path, expect=204)
    api("GET", path, expect=404)


@pytest.mark.parametrize(
    ("body", "code", "field"),
    [
        ({"name": "a\nb"}, "invalid_name", "name"),
        ({"name": "a\0"}, "invalid_request", "name"),
        ({"name": None}, "invalid_request", "name"),
        ({"repository": "not an address"}, "invalid_repository", "repository"),
        ({"machine_type": "IPUx64"}, "unknown_machine_type", "machine_type"),
        ({"image": "other"}, "unknown_image", "image"),
        ({"template": "../images"}, "unknown_template", "template"),
        ({"project": "admin"}, "unknown_project", "project"),
        ({"pip_packages": "numpy"}, "invalid_request", "pip_packages"),
        ({"time_limit_seconds": 9}, "invalid_time_limit", "time_limit_seconds"),
        ({"time_limit_seconds": 10**30}, "invalid_time_limit", "time_limit_seconds"),
        ({"machinetype": "CPU"}, "unknown_field", "machinetype"),
    ],
)
def test_bad_input_is_a_problem_document_and_creates_nothing(api, body, code, field):
    problem = api("POST", "/workspaces", {"name": "x", **body}, expect=422)
    assert (problem["code"], problem["field"], problem["status"]) == (code, field, 422)
    assert problem["detail"]
    assert problem["remedy"]
    assert not Workspace.objects.exists()


@pytest.mark.parametrize(
    ("method", "path", "data", "status"),
    [
        ("POST", "/workspaces", "{not json", 400),
        ("POST", "/workspaces", "[]", 422),
        ("POST", "/workspaces", "", 422),
        ("PUT", "/workspaces", "", 405),
        ("GET", "/workspaces?limit=0", "", 422),
        ("GET", "/workspaces?name=%00", "", 400),
        ("GET", "/workspaces/not-an-id", "", 404),
        ("POST", "/nothing", "", 404),
    ],
)
def test_every_error_is_a_problem_document(api, method, path, data, status):
    response = api.client.generic(method, f"/api/v1{path}", data, "application/json")
    assert (response.status_code, response["Content-Type"]) == (status, "application/problem+json")
    assert response.json().keys() >= {"code", "detail", "remedy"}


def test_every_route_refuses_input_that_it_does_not_take(world):
    api = world.api(world.admin())
    for path, methods in api("GET", "/openapi.json")["paths"].items():
        address = re.sub(r"{\w+}", "1", path.removeprefix("/api/v1"))
        for method, operation in methods.items():
            problem = api(method.upper(), f"{address}?surplus=1", expect=422)
            assert (problem["code"], problem["field"]) == ("unknown_parameter", "surplus"), (method, path)
            if "requestBody" not in operation:
                problem = api(method.upper(), address, {"surplus": 1}, expect=422)
                assert (problem["code"], problem["field"]) == ("unknown_field", "surplus"), (method, path)


def test_every_body_in_the_schema_forbids_other_fields(api):
    schema = api("GET", "/openapi.json")
    bodies = [each.get("requestBody") for methods in schema["paths"].values() for each in methods.values()]
    models, unseen = schema["components"]["schemas"], bodies
    assert any(bodies)
    while names := set(re.findall(r"#/components/schemas/(\w+)", str(unseen))):
        unseen = [models[name] for name in names]
        assert [each for each in unseen if "properties" in each and each.get("additionalProperties", 1)] == []


def test_a_misspelt_dry_run_or_a_repeated_parameter_does_nothing(api):
    def submit(query):
        return api.client.post(f"/api/v1/jobs?{query}", ipujob(), "application/yaml").json()

    assert submit("dryrun=true")["remedy"] == "Did you mean dry_run?"
    assert submit("dry_run=true&dry_run=false")["field"] == "dry_run"
    assert api("GET", "/jobs?limit=5")["count"] == 0


def test_an_idempotency_key_creates_once(api):
    key = {"Idempotency-Key": "one"}
    first = api("POST", "/workspaces", {"name": "x"}, headers=key)
    assert api("POST", "/workspaces", {"name": "x"}, headers=key, expect=201) == first
    assert (
        api("POST", "/workspaces", {"name": "y"}, headers=key, expect=422)["code"] == "idempotency_key_reused"
    )
    assert Workspace.objects.count() == 1


def test_lists_are_paged_and_take_a_fixed_number_of_queries(world, api):
    console = world.console(world.user())

    def queries():
        with CaptureQueriesContext(connection) as captured:
            api("GET", "/workspaces")
            console.get("/")
        return len(captured)

    world.workspace(name="0")
    queries()
    few = queries()
    for n in range(1, 8):
        world.workspace(name=str(n))
    assert queries() == few
    page = api("GET", "/workspaces?limit=2&offset=1")
    assert (page["count"], [item["name"] for item in page["items"]]) == (8, ["6", "5"])


def test_a_token_is_stored_hashed_and_can_be_revoked(api):
    issued = api("POST", "/tokens", {"name": "laptop"}, expect=201)
    assert issued["token"] not in str(list(ApiToken.objects.values()))
    assert Api(issued["token"])("GET", "/me")["username"] == "researcher"
    api("DELETE", f"/tokens/{issued['id']}")
    assert Api(issued["token"])("GET", "/me", expect=401)["code"] == "unauthenticated"


@pytest.mark.parametrize(
    ("isolation", "is_admin", "statuses"),
    [
        ("", True, [422, 422]),
        ("docker", True, [201, 422]),
        ("none", True, [201, 201]),
        ("none", False, [422, 422]),
    ],
)
def test_local_sources_are_for_administrators_of_podbay_up(world, monkeypatch, isolation, is_admin, statuses):
    monkeypatch.setattr(config(), "under_up", bool(isolation))
    world.host("local", isolation=isolation or "none")
    api = world.api(world.admin() if is_admin else world.user())
    for repository, status in zip(["/srv/project", "http://127.0.0.1:9/r"], statuses, strict=True):
        api("POST", "/workspaces", {"name": "x", "repository": repository}, expect=status)


def test_ready_means_that_a_host_can_start_a_session(world, client):
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
    host = world.host(ready=False)
    assert client.get("/readyz").status_code == 503
    host.facts["ready"] = True
    host.sync()
    assert client.get("/readyz").status_code == 200


def test_an_agent_of_another_protocol_is_told_so(world):
    answer = Api(world.host().token).client.post("/host/v1/sync", {"version": 99}, "application/json")
    assert (answer.status_code, answer.json()["code"]) == (409, "protocol_version")
