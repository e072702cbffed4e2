"""Waiting for IPUs: places, turns and promised starts."""

from datetime import timedelta

import pytest

from tests.support.world import fresh
from workspaces import protocol
from workspaces.errors import Conflict
from workspaces.fleet.sweep import sweep
from workspaces.models import IpuHold
from workspaces.policy import policy
from workspaces.sessions import actions as sessions

HOUR = 3600


def test_a_waiting_person_has_a_place_a_reason_and_a_latest_start_that_is_kept(world, holder, clock):
    waiting = world.session()
    assert (waiting.queue_position, waiting.message) == (1, "Waiting for 4 IPUs to come free.")
    assert holder.deadline <= waiting.latest_start <= holder.deadline + timedelta(minutes=1)
    world.pass_time(clock, seconds=HOUR)
    assert fresh(waiting).state == "running"
    assert fresh(waiting).placed_at <= waiting.latest_start


def test_a_stream_of_small_requests_does_not_starve_a_large_one(world, host, clock):
    world.session(world.user("small"), machine_type="IPUx1", time_limit_seconds=HOUR)
    world.settle()
    large = world.session(world.user("large"), machine_type="IPUx16")
    backfilled = 0
    for n in range(6):
        small = world.session(world.user(f"small{n}"), machine_type="IPUx1", time_limit_seconds=1500)
        backfilled += small.state == "starting"
        world.settle()
        world.pass_time(clock, minutes=10)
    assert backfilled == 4
    assert fresh(large).state == "running"


def set_up_for(host, clock, seconds):
    """The host answers, and the sweep runs, but nothing becomes ready."""
    for _ in range(seconds // 3):
        clock.advance(seconds=3)
        host.sync()
        sweep()


@pytest.fixture
def passed(world, host, clock):
    """Waits for the whole POD, which it is promised in five minutes."""
    world.session(world.user("holder"), time_limit_seconds=300)
    world.settle()
    waiting = world.session(world.user("passed"), machine_type="IPUx16")
    clock.advance(seconds=1)
    return waiting


def test_a_backfill_pays_for_its_own_slow_set_up(world, host, passed, clock):
    backfill = world.session(machine_type="IPUx1", time_limit_seconds=240)
    elsewhere = world.session(machine_type="CPU", time_limit_seconds=HOUR)
    set_up_for(host, clock, 120)
    clock.advance(seconds=2)
    world.settle()
    assert fresh(passed).latest_start == passed.latest_start
    assert (fresh(backfill).state, fresh(backfill).time_limit_seconds) == ("running", 174)
    assert "its time limit is now 2 min 54 s" in fresh(backfill).message
    assert fresh(elsewhere).time_limit_seconds == HOUR
    world.pass_time(clock, seconds=180)
    assert fresh(passed).placed_at <= passed.latest_start


def test_a_start_can_be_repeated_after_its_time_limit_was_shortened(world, host, passed, clock):
    backfill = world.session(machine_type="IPUx1", time_limit_seconds=240)
    set_up_for(host, clock, 120)
    assert fresh(backfill).time_limit_seconds < 240
    assert sessions.start(backfill.workspace, actor=backfill.user, time_limit_seconds=240) == backfill


def test_a_backfill_whose_set_up_fills_its_gap_is_stopped(world, host, passed, clock):
    backfill = world.session(machine_type="IPUx1", time_limit_seconds=240)
    set_up_for(host, clock, 297)
    world.settle()
    assert (fresh(backfill).end_reason, fresh(passed).latest_start) == ("setup_failed", passed.latest_start)


def test_a_slow_set_up_costs_nothing_to_one_who_came_first(world, host, clock):
    first = world.session(time_limit_seconds=240)
    clock.advance(seconds=1)
    world.session(world.user("second"), machine_type="IPUx16")
    set_up_for(host, clock, 60)
    assert fresh(first).time_limit_seconds == 240


def test_one_persons_cpu_requests_take_turns_with_others(world, clock):
    world.host(cores=2)
    for _ in range(6):
        world.session(world.user("many"), machine_type="CPU")
        clock.advance(milliseconds=1)
    assert world.session(machine_type="IPUx1").queue_position == 2


def test_a_repository_is_checked_while_its_session_waits(world, host, holder):
    good, bad = world.session(repository="o/good"), world.session(repository="o/bad")
    assert {check.session_id for check in host.sync().checks} == {good.id, bad.id}
    host.answers["checks"] = [
        protocol.CheckReport(session_id=good.id),
        protocol.CheckReport(session_id=bad.id, problem="It is private or does not exist."),
    ]
    assert host.sync().checks == []
    assert fresh(good).state == "queued"
    assert (fresh(bad).state, fresh(bad).message) == ("failed", "It is private or does not exist.")


def test_a_turn_that_nobody_takes_up_is_given_back(world, holder, clock):
    absent, present = world.session(), world.session()
    world.pass_time(clock, seconds=HOUR)
    never_waited = world.session()
    world.settle()
    sessions.claim(present)
    world.pass_time(clock, seconds=policy.claim_limit_seconds + 1)
    assert fresh(absent).end_reason == "unclaimed"
    assert fresh(present).state == fresh(never_waited).state == "running"


def test_open_without_ipus_keeps_the_place_and_then_offers_the_switch(world, holder, clock):
    queued = world.session()
    files = sessions.open_files(queued.workspace, actor=queued.user)
    world.settle()
    assert (fresh(files).state, files.ipu_count, fresh(queued).queue_position) == ("running", 0, 1)
    assert (fresh(queued.workspace).session, fresh(queued.workspace).files_session) == (queued, files)
    with pytest.raises(Conflict, match="no turn"):
        sessions.switch(queued.workspace, actor=queued.user)

    sessions.stop(holder.workspace, actor=holder.user)
    world.settle()
    assert fresh(queued).turn_offered
    assert fresh(files).state == "running"
    assert queued.holds.count() == 4
    sessions.switch(queued.workspace, actor=queued.user)
    world.settle()
    assert (fresh(files).state, fresh(queued).state) == ("stopped", "running")


def test_an_offer_that_is_ignored_lapses_and_leaves_the_files_open(world, holder, clock):
    queued = world.session()
    files = sessions.open_files(queued.workspace, actor=queued.user)
    sessions.stop(holder.workspace, actor=holder.user)
    world.settle()
    world.pass_time(clock, seconds=policy.claim_limit_seconds + 1)
    assert (fresh(queued).end_reason, fresh(files).state) == ("unclaimed", "running")
    assert not IpuHold.objects.exists()


def test_files_opened_while_waiting_land_where_the_turn_will_be(world, holder):
    world.host("small", ipus=4)
    queued = world.session(machine_type="IPUx16")
    assert sessions.open_files(queued.workspace, actor=queued.user).host == holder.host


@pytest.mark.parametrize("limits", [(600, HOUR), (HOUR, 600)])
def test_files_opened_while_waiting_keep_the_promised_start(world, clock, limits):
    for name, seconds in zip("ab", limits, strict=True):
        world.host(name)
        world.session(world.user(name), machine_type="IPUx16", time_limit_seconds=seconds)
    world.settle()
    queued = world.session()
    sessions.open_files(queued.workspace, actor=queued.user)
    world.pass_time(clock, seconds=3)
    assert fresh(queued).latest_start == queued.latest_start


def test_a_long_queue_is_planned_by_the_sweep_and_its_tail_has_no_booking(world, holder, clock, monkeypatch):
    monkeypatch.setattr("workspaces.scheduling.planner.BOOKED_DEPTH", 2)
    world.pass_time(clock, seconds=1)
    queue = []
    for n in range(4):
        queue.append(world.session(world.user(f"user{n}")))
        clock.advance(milliseconds=1)  # or their ids would decide who came first
    cpu = world.session(machine_type="CPU")
    assert [session.queue_position for session in [*queue, cpu]] == [1, 2, 3, 4, 5]
    assert sessions.open_files(queue[3].workspace, actor=queue[3].user).state == "starting"

    sessions.stop(queue[0].workspace, actor=queue[0].user)
    world.pass_time(clock, seconds=3)
    assert [fresh(session).queue_position for session in queue] == [None, 1, 2, 3]
    assert [bool(fresh(session).latest_start) for session in queue] == [False, True, True, False]
    assert fresh(cpu).state == "running"
