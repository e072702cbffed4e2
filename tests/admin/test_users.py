from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from django.db import connection
from django.test import Client

from podbay.accounts import management
from podbay.accounts.models import User
from tests.support.world import GIB, fresh
from workspaces.errors import Conflict
from workspaces.policy import policy


def test_a_created_account_gets_in_by_a_link_that_works_once(admin):
    user = admin("POST", "/users", {"username": " student ", "email": "Student@example.org"}, expect=201)
    assert (user["username"], user["email"], user["status"]) == ("student", "student@example.org", "active")
    link = admin("POST", f"/users/{user['id']}/sign-in-link")["url"]
    assert Client().post(link).url == "/accounts/password/choose/"
    assert Client().post(link).status_code == 410
    events = admin("GET", "/events?user=student")["items"]
    assert [each["kind"] for each in events] == [
        "user.signed_in",
        "user.sign_in_link_issued",
        "user.registered",
    ]
    assert events[0]["details"] == {"user": "student", "method": "link", "address": "127.0.0.1"}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"username": "RESEARCHER"}, "name_taken"),
        ({"username": ""}, "invalid_username"),
        ({"username": "two words"}, "invalid_username"),
        ({"username": "a" * 151}, "invalid_username"),
        ({"username": "student", "email": "nowhere"}, "invalid_email"),
        ({"username": "student", "email": "LAB@example.org"}, "email_taken"),
    ],
)
def test_a_bad_account_is_refused(world, admin, body, code):
    world.user(email="lab@example.org")
    assert admin("POST", "/users", body, expect=409 if "taken" in code else 422)["code"] == code


def test_a_sign_up_waits_for_approval(admin, configure):
    configure(signup="approval")
    browser, password = Client(), "a long test password"
    browser.post("/accounts/signup/", {"username": "student", "password1": password})
    assert browser.get("/").status_code == 302
    [pending] = admin("GET", "/users?status=pending")["items"]
    assert admin("POST", f"/users/{pending['id']}/sign-in-link", expect=409)["code"] == "user_pending"
    assert admin("POST", f"/users/{pending['id']}/approve")["status"] == "active"
    assert browser.post("/accounts/login/", {"login": "student", "password": password}).url == "/"


def test_suspension_stops_sessions_and_shuts_both_doors(world, admin):
    world.host()
    user = world.user()
    others = world.session(world.user("other"))
    running, queued = world.session(), world.session(machine_type="IPUx16")
    world.settle()
    api, console = world.api(user), world.console(user)

    assert admin("POST", f"/users/{user.id}/suspend", {"reason": "mining"})["status"] == "suspended"
    world.settle()
    assert [fresh(each).state for each in (running, queued, others)] == ["stopped", "stopped", "running"]
    api("GET", "/me", expect=401)
    assert console.get("/").status_code == 302
    assert admin("POST", f"/users/{user.id}/approve", expect=409)["code"] == "user_suspended"

    admin("POST", f"/users/{user.id}/reinstate")
    assert api("GET", f"/sessions/{running.id}")["message"] == "An administrator stopped it: mining"


def test_the_last_administrator_cannot_be_locked_out(world, admin):
    me, deputy = world.admin(), world.user("deputy", is_superuser=True)
    admin("POST", f"/users/{deputy.id}/suspend")
    assert admin("POST", f"/users/{me.id}/suspend", expect=409)["code"] == "last_administrator"
    assert admin("PATCH", f"/users/{me.id}", {"is_admin": False}, expect=409)["code"] == "last_administrator"
    admin("POST", f"/users/{deputy.id}/reinstate")
    assert admin("PATCH", f"/users/{me.id}", {"is_admin": False})["is_admin"] is False
    admin("GET", "/users", expect=403)


def test_administrators_who_all_step_down_at_once_leave_one(threaded_world):
    def step_down(user):
        with closing(connection), suppress(Conflict):
            management.set_admin(user, False, actor=user)

    admins = [threaded_world.user(f"admin{n}", is_superuser=True) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(step_down, admins))
    assert User.objects.filter(is_superuser=True).count() == 1


def test_a_quota_changes_only_what_is_named_and_null_is_the_default(world, admin, monkeypatch):
    monkeypatch.setattr(policy, "quota_ipus", 8)
    path, api = f"/users/{world.user().id}/quota", world.api(world.user())
    admin("PATCH", path, {"ipus": 0, "disk_bytes": GIB})
    assert api("POST", "/workspaces", {"name": "x"}, expect=403)["code"] == "ipu_quota_exceeded"
    standing = admin("PATCH", path, {"ipus": None})
    assert standing["quota"] == {"ipus": None, "ipu_hours": None, "workspaces": None, "disk_bytes": GIB}
    assert standing["limits"]["ipus"] == 8
    api("POST", "/workspaces", {"name": "x"})
    assert admin("GET", path)["usage"]["ipus"] == 4


def test_a_projects_quota_binds_its_members(world, admin):
    api = world.api(world.user())
    [project] = admin("GET", "/projects?search=research")["items"]
    admin("PATCH", f"/projects/{project['id']}/quota", {"ipu_hours": 0.5})
    assert "The project's quota" in api("POST", "/workspaces", {"name": "x"}, expect=403)["detail"]


@pytest.mark.parametrize("field", ["ipus", "ipu_hours", "workspaces", "disk_bytes"])
@pytest.mark.parametrize("amount", [-1, 10**30, "4", True])
def test_a_bad_quota_is_refused(world, admin, field, amount):
    assert admin("PATCH", f"/users/{world.user().id}/quota", {field: amount}, expect=422)["field"] == field
