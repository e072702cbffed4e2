"""One person's script cannot fill the database with audit entries or idempotency keys."""

import pytest

from podbay.accounts import tokens
from podbay.api.models import IdempotencyKey
from podbay.settings.config import config
from tests.support.world import fresh
from workspaces.models import Event

MOST = 12


@pytest.fixture
def api(world, clock, monkeypatch):
    monkeypatch.setattr(config(), "max_changes_per_day", MOST)
    world.host()
    return world.api(world.user())


def rename_often(api, workspace):
    path = f"/api/v1/workspaces/{workspace.id}"
    return [api.client.patch(path, {"name": str(n)}, "application/json") for n in range(2 * MOST)]


def test_past_the_bound_changes_are_refused_for_a_day_but_stopping_and_deleting_work(world, api, clock):
    workspace, other = world.workspace(), world.workspace(start=False)
    world.settle()
    before = Event.objects.count()
    last = rename_often(api, workspace)[-1]
    assert (last.status_code, last.json()["code"]) == (429, "too_many_changes")
    assert Event.objects.count() == before + MOST

    console = world.console(world.user())
    assert console.post("/account/", {"name": "laptop"}).status_code == 429
    assert console.get("/").status_code == 200
    api("POST", f"/workspaces/{workspace.id}/stop")
    console.post(f"/workspaces/{other.id}/delete/")
    assert fresh(other).deleted_at
    world.api(world.user("neighbour"))("POST", "/workspaces", {"name": "Theirs"})

    world.pass_time(clock, days=1, seconds=1)
    api("PATCH", f"/workspaces/{workspace.id}", {"name": "Tomorrow"})


def test_an_administrator_is_not_held_to_it(world, api):
    answers = rename_often(world.api(world.admin()), world.workspace(world.admin(), start=False))
    assert {answer.status_code for answer in answers} == {200}


def test_requests_that_change_nothing_leave_no_more_keys_than_that(world, api):
    path = f"/workspaces/{world.workspace().id}/start"
    for n in range(MOST):
        api("POST", path, headers={"Idempotency-Key": str(n)})
    api("POST", path, headers={"Idempotency-Key": "one more"}, expect=429)
    api("POST", path, headers={"Idempotency-Key": "0"})
    assert IdempotencyKey.objects.count() == MOST


def test_a_person_has_only_so_many_tokens(world):
    api = world.api(world.user())
    for n in range(tokens.MAX_TOKENS - 1):
        tokens.issue(world.user(), str(n))
    assert api("POST", "/tokens", {"name": "one more"}, expect=409)["code"] == "too_many_tokens"
