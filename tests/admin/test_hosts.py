import shlex

import pytest

from tests.support.world import fresh
from workspaces import protocol
from workspaces.fleet import hosts
from workspaces.models import Event, IpuHold
from workspaces.sessions import actions as sessions


def test_a_new_hosts_token_is_given_once(admin):
    once = {"headers": {"Idempotency-Key": "a"}, "expect": 201}
    added = admin("POST", "/hosts", {"name": "pod4"}, **once)
    assert (added["state"], added["simulated"]) == ("pending", True)
    assert shlex.split(added["command"])[:3] == [f"PODBAY_HOST_TOKEN={added['token']}", "podbay", "host"]
    assert hosts.authenticate(added["token"]).name == "pod4"

    again = admin("POST", "/hosts", {"name": "pod4"}, **once)
    assert (again["token"], again["command"]) == (None, None)
    assert added["token"] not in str([admin("GET", path) for path in ("/hosts", "/hosts/pod4", "/events")])
    assert admin("POST", "/hosts", {"name": "pod4"}, expect=409)["code"] == "name_taken"


@pytest.mark.parametrize("name", ["", "Pod", "a b", "a/b", "-a", "a\n", "a" * 64])
def test_a_name_that_cannot_label_a_container_is_refused(admin, name):
    assert admin("POST", "/hosts", {"name": name}, expect=422)["field"] == "name"


def test_replacing_or_revoking_a_token_shuts_the_old_one_out(world, admin):
    first = world.host().token
    second = admin("POST", "/hosts/pod16/token")["token"]
    assert (hosts.authenticate(first), hosts.authenticate(second).name) == (None, "pod16")
    admin("DELETE", "/hosts/pod16/token")
    assert hosts.authenticate(second) is None
    assert admin("GET", "/hosts/pod16")["has_token"] is False


def test_the_pod_shows_holders_faults_and_notices(world, admin):
    world.host(ipus=8, faulty_ipus=[1], notices=["IPU 1 failed its probe."])
    session = world.session()
    host = admin("GET", "/hosts/pod16")
    assert [ipu["status"] for ipu in host["pod"]] == ["free", "faulty", "free", "free", *["held"] * 4]
    assert host["pod"][4] == {
        "number": 4,
        "status": "held",
        "session_id": str(session.id),
        "user": "researcher",
    }
    assert (host["ipus_free"], host["live_sessions"], host["notices"]) == (3, 1, ["IPU 1 failed its probe."])


def test_a_cordon_keeps_sessions_and_holds_new_ones_back(world, admin):
    world.host()
    running = world.session()
    world.settle()
    for _ in range(2):
        assert admin("POST", "/hosts/pod16/cordon")["state"] == "cordoned"
    assert Event.objects.filter(kind="host.cordoned").count() == 1
    waiting = world.session()
    assert (fresh(running).state, waiting.state) == ("running", "queued")
    admin("POST", "/hosts/pod16/uncordon")
    assert fresh(waiting).state == "starting"


def test_a_drain_stops_what_runs_and_passes_on_what_has_not_begun(world, admin):
    world.host()
    running = world.session()
    world.settle()
    unheard = world.session()
    world.host("spare")
    assert admin("POST", "/hosts/pod16/drain", {"reason": "a\nb"}, expect=422)["field"] == "reason"
    assert admin("POST", "/hosts/pod16/drain", {"reason": "new fans"})["live_sessions"] == 1
    world.settle()
    assert (fresh(running).end_reason, fresh(running).message[-8:]) == ("admin", "new fans")
    assert (fresh(unheard).state, fresh(unheard).host.name) == ("running", "spare")
    assert admin("GET", "/hosts/pod16")["ipus_free"] == 16


def test_a_host_with_sessions_is_removed_only_once_it_is_silent(world, admin, clock):
    host = world.host()
    session = world.session()
    world.settle()
    assert admin("DELETE", "/hosts/pod16", expect=409)["code"] == "host_in_use"
    clock.advance(minutes=1)
    admin("DELETE", "/hosts/pod16")
    assert (fresh(session).end_reason, IpuHold.objects.count()) == ("host_lost", 0)
    assert hosts.authenticate(host.token) is None
    admin("GET", "/hosts/pod16", expect=404)
    admin("POST", "/hosts", {"name": "pod16"}, expect=201)


@pytest.fixture
def stored(world):
    """A stopped workspace with files in the pool `old`, and a host of the pool `new`."""
    world.host("old")
    workspace = world.workspace()
    world.settle()
    sessions.stop(workspace, actor=world.user())
    world.settle()
    world.host("new")
    return workspace


def answer(host, kind, **report):
    [task] = host.sync().storage_tasks
    assert task.kind == kind
    host.answers["storage_tasks"] = [protocol.StorageTaskReport(id=task.id, **report)]
    host.sync()


def test_a_move_purges_the_old_copy_last(world, admin, stored):
    old, new = world.hosts
    move = admin("POST", f"/workspaces/{stored.id}/move", {"storage_pool": "new"}, expect=201)
    refused = world.api(world.user())("POST", f"/workspaces/{stored.id}/start", {}, expect=409)
    assert refused["code"] == "workspace_moving"
    answer(old, "export", digest="a" * 64)
    assert (old.sync().storage_tasks, fresh(stored).storage_pool) == ([], "old")
    answer(new, "import", digest="a" * 64)
    answer(old, "purge")
    assert admin("GET", f"/moves/{move['id']}")["state"] == "done"
    assert admin("GET", "/workspaces?storage_pool=new")["count"] == 1


@pytest.mark.parametrize("report", [{"digest": "b" * 64}, {}, {"problem": "The disk is full."}])
def test_a_copy_that_is_not_verified_leaves_the_files_where_they_were(world, admin, stored, report):
    old, new = world.hosts
    admin("POST", f"/workspaces/{stored.id}/move", {"storage_pool": "new"})
    answer(old, "export", digest="a" * 64)
    answer(new, "import", **report)
    [move] = admin("GET", f"/moves?workspace={stored.id}")["items"]
    assert (move["state"], fresh(stored).storage_pool, old.sync().storage_tasks) == ("failed", "old", [])


def test_removing_the_only_host_of_a_pool_ends_the_move(world, admin, stored):
    move = admin("POST", f"/workspaces/{stored.id}/move", {"storage_pool": "new"})
    answer(world.hosts[0], "export", digest="a" * 64)
    admin("DELETE", "/hosts/new")
    assert admin("GET", f"/moves/{move['id']}")["state"] == "failed"
    assert sessions.start(stored, actor=world.user()).host.name == "old"


def test_a_move_does_not_wait_for_a_pool_that_was_removed_during_the_export(world, admin, stored):
    move = admin("POST", f"/workspaces/{stored.id}/move", {"storage_pool": "new"})
    admin("DELETE", "/hosts/new")
    answer(world.hosts[0], "export", digest="a" * 64)
    assert admin("GET", f"/moves/{move['id']}")["state"] == "failed"


def test_a_move_ends_if_the_old_pool_was_removed_during_the_import(world, admin, stored):
    move = admin("POST", f"/workspaces/{stored.id}/move", {"storage_pool": "new"})
    answer(world.hosts[0], "export", digest="a" * 64)
    admin("DELETE", "/hosts/old")
    answer(world.hosts[1], "import", digest="a" * 64)
    assert "still in old" in admin("GET", f"/moves/{move['id']}")["message"]
    assert sessions.start(stored, actor=world.user()).host.name == "new"


def test_moves_that_cannot_work_are_refused(world, admin, stored, clock):
    def refusal(pool, status):
        return admin("POST", f"/workspaces/{stored.id}/move", {"storage_pool": pool}, expect=status)["code"]

    assert refusal("nowhere", 422) == "unknown_storage_pool"
    assert refusal("old", 409) == "nothing_to_move"
    world.hosts[1].silent = True
    world.pass_time(clock, minutes=1)
    assert refusal("new", 409) == "files_out_of_reach"
    sessions.start(stored, actor=world.user())
    assert refusal("new", 409) == "already_started"
