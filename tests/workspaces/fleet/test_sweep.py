"""What follows when a host falls silent, or a session is overdue."""

import pytest

from tests.support.world import fresh, outcome
from workspaces.fleet import hosts
from workspaces.fleet.sweep import sweep
from workspaces.models import IpuHold
from workspaces.policy import policy
from workspaces.protocol import Phase
from workspaces.sessions import actions as sessions
from workspaces.sessions.ending import begin_stop


@pytest.mark.parametrize("trouble", ["silent", "runtime error"])
def test_unknown_is_not_gone_until_the_deadline_is_a_minute_past(world, host, running, clock, trouble):
    host.see(running.id, phase=Phase.UNKNOWN, deadline=None, ready_at=running.ready_at)
    if trouble == "silent":
        host.silent = True
    else:
        host.obey = lambda: None
    world.pass_time(clock, seconds=659)
    assert fresh(running).is_live
    assert IpuHold.objects.count() == 4
    world.pass_time(clock, seconds=2)
    assert fresh(running).has_ended
    assert not IpuHold.objects.exists()


def test_after_its_own_outage_the_control_plane_listens_before_it_judges(world, host, running, clock):
    sweep()
    clock.advance(hours=1)
    sweep()
    assert fresh(running).state == "running"
    world.settle()
    assert outcome(running) == ("stopped", "time_limit")


def test_an_end_that_is_heard_of_late_is_charged_to_its_deadline(world, running, clock):
    clock.advance(hours=12)
    world.settle()
    assert fresh(running).seconds_run == 615


def test_a_lost_host_is_charged_to_its_last_report(world, host, running, clock):
    world.pass_time(clock, seconds=100)
    host.silent = True
    world.pass_time(clock, hours=1)
    assert (fresh(running).end_reason, fresh(running).seconds_run) == ("host_lost", 100)


@pytest.mark.parametrize("noticed", [True, False], ids=["silent before the start", "silent after it"])
def test_a_start_behind_a_sandbox_on_a_silent_host_keeps_no_ipus(world, host, running, clock, noticed):
    world.host("sharing", storage_pool=host.facts["storage_pool"])
    host.silent = True
    world.pass_time(clock, seconds=60 * noticed)
    sessions.stop(running.workspace, actor=running.user)
    again = sessions.start(running.workspace, actor=running.user, machine_type="IPUx16")
    world.pass_time(clock, seconds=60)
    assert (again.holds.count(), "not answering" in fresh(again).message) == (0, True)
    assert world.session(world.user("other")).state == "starting"

    host.silent = False
    world.settle()
    assert fresh(again).state == "running"


def test_removing_a_host_frees_what_it_held(host, running):
    hosts.remove(host.row, actor=None)
    assert outcome(running) == ("failed", "host_lost")
    assert not IpuHold.objects.exists()


def test_a_start_that_no_host_heard_of_goes_elsewhere(world, host, clock):
    session = world.session()
    world.host("other")
    host.silent = True
    world.pass_time(clock, seconds=30)
    assert (fresh(session).state, fresh(session).host.name) == ("running", "other")


def test_a_start_that_never_ends_is_given_up(world, host, clock):
    session = world.session()
    host.sync()
    clock.advance(seconds=policy.start_limit_seconds + 1)
    host.sync()
    sweep()
    world.settle()
    assert outcome(session) == ("failed", "setup_failed")


def test_a_session_that_cannot_be_swept_holds_up_no_other(world, host, clock, monkeypatch, caplog):
    stuck, other = world.session(), world.session()
    host.sync()

    def begin_stop_unless_stuck(session, *arguments):
        if session == stuck:
            raise ValueError("a bad row")
        begin_stop(session, *arguments)

    monkeypatch.setattr("workspaces.fleet.sweep.begin_stop", begin_stop_unless_stuck)
    clock.advance(seconds=policy.start_limit_seconds + 1)
    host.sync()
    sweep()
    assert (fresh(stuck).state, fresh(other).state) == ("starting", "stopping")
    assert f"Sweeping session {stuck.id} failed" in caplog.text
