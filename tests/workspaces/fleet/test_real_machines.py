"""What the control plane makes of hosts that are smaller, or less isolated, than their offer."""

import pytest

from tests.support.jobs import submit
from tests.support.team import team_job
from tests.support.world import GIB, fresh
from workspaces.errors import Forbidden
from workspaces.jobs import actions as jobs
from workspaces.policy import policy
from workspaces.protocol import SYNC_PATH, Orders, Usage
from workspaces.sessions import actions as sessions

LAPTOP = {"usable_cores": 4, "usable_memory_bytes": 6 * GIB}


def test_every_default_machine_type_starts_on_a_laptop_and_shows_what_it_gets(world):
    host, user = world.host(**LAPTOP), world.user()
    offered = world.api(user)("GET", "/machine-types")["items"]
    assert max(each["memory_bytes"] for each in offered) > 6 * GIB
    for each in offered:
        session = world.session(machine_type=each["name"])
        assert host.sync().sessions[0].spec.memory_bytes == each["usable_memory_bytes"] <= 6 * GIB
        assert each["usable_cores"] <= 4
        sessions.stop_session(session, actor=user)
        world.settle()
    page = world.console(user).get("/workspaces/new/").text
    assert "4 cores, 6 GiB" in page and "24 GiB" not in page


def test_one_person_starts_sixteen_sessions_on_a_laptop(world):
    world.host(**LAPTOP)
    started = [world.session(machine_type="IPUx1") for _ in range(16)]
    world.settle()
    assert {fresh(session).state for session in started} == {"running"}


def test_a_kill_for_memory_names_the_real_limits(world):
    host, session = world.host(**LAPTOP), world.session(machine_type="IPUx16")
    world.settle()
    host.see(session.id, usage=Usage(out_of_memory_kills=1))
    host.sync()
    notice = fresh(session).memory_notice
    assert "limit is 6 GiB" in notice and "also share 6 GiB" in notice


def test_only_administrators_start_plain_processes_until_the_operator_says_otherwise(world, monkeypatch):
    world.host(isolation="none")
    user, workspace = world.user(), world.workspace(start=False)
    for begin in (sessions.start, sessions.open_files):
        with pytest.raises(Forbidden, match=r"only administrators.*PODBAY_UNISOLATED_SESSIONS"):
            begin(workspace, actor=user)
    with pytest.raises(Forbidden, match="only administrators"):
        jobs.run(workspace, actor=user, path="train.py")
    assert world.session(world.admin()).state == "starting"
    monkeypatch.setattr(policy, "unisolated_sessions", "everyone")
    assert sessions.start(workspace, actor=user).state == "starting"


def test_in_a_mixed_fleet_others_wait_for_a_host_that_keeps_users_apart(world):
    plain, _ = world.host("plain", isolation="none"), world.host("isolated")
    first = world.session(machine_type="IPUx16")
    second = world.session(machine_type="IPUx16", repository="https://git.example.org/lab/model.git")
    assert (first.host.name, second.state) == ("isolated", "queued")
    assert plain.sync().checks == []  # which would run git there for them
    assert world.session(world.admin(), machine_type="IPUx16").host.name == "plain"


def test_in_a_mixed_fleet_several_workers_go_to_a_host_with_networks(world):
    world.host("processes", isolation="bubblewrap"), world.host("containers")
    both = [submit(team_job(ipusPerJobInstance="16"), actor=world.admin()) for _ in range(2)]
    hosts = [job.workers.get().session.host for job in both]
    assert [host and host.name for host in hosts] == ["containers", None]


def test_a_host_that_asks_is_told_the_images_that_workspaces_keep_even_in_the_trash(world, client):
    host, session = world.host(), world.session()
    host.sync()
    host.see(session.id, image="pytorch", image_version="0123456789ab")
    host.sync()
    world.api(world.user())("DELETE", f"/workspaces/{session.volume_id}")

    def pinned(asks):
        report = host.report().model_copy(update={"wants_pinned_images": asks}).model_dump_json()
        headers = {"Authorization": f"Bearer {host.token}"}
        answer = client.post(SYNC_PATH, report, "application/json", headers=headers)
        return Orders.model_validate_json(answer.content).pinned_images

    assert (pinned(True), pinned(False)) == (["pytorch:0123456789ab"], None)
