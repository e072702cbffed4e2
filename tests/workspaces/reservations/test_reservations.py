"""Reservations and maintenance, from the request to the sessions around them."""

from datetime import timedelta

import pytest

from tests.support.classroom import period, reserve
from tests.support.jobs import ipujob, submit
from tests.support.world import fresh, outcome
from workspaces.errors import Conflict, Forbidden, Invalid
from workspaces.models import Project, Reservation
from workspaces.projects import actions as projects
from workspaces.reservations import actions as reservations
from workspaces.reservations import maintenance
from workspaces.reservations.periods import DoesNotFit
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions

pytestmark = pytest.mark.usefixtures("clock")
HOUR = 3600


def lesson(world, course, user="ada", **recipe):
    return world.session(world.user(user), **{"project": "Course", "machine_type": "IPUx1", **recipe})


def test_somebody_who_holds_every_ipu_is_gone_when_the_class_begins(world, course, clock):
    reservation = reserve(world, course.project, 16)
    holder = world.session(machine_type="IPUx16")
    waiter = world.session(world.user("other"), machine_type="IPUx16")
    world.settle()
    assert fresh(holder).deadline <= reservation.starts_at and fresh(holder).time_limit_seconds > 3500
    assert "59 min of the 6 h asked for: its IPUs are then reserved" in fresh(holder).message
    assert fresh(waiter).latest_start == reservation.ends_at
    with pytest.raises(Conflict, match="reserved"):
        extensions.extend(fresh(holder), 60, actor=holder.user)

    world.pass_time(clock, hours=1)
    students = [lesson(world, course, name) for name in ("ada", "ben") * 8]
    world.settle()
    assert {fresh(each).state for each in students} == {"running"}
    assert all(fresh(each).deadline <= reservation.ends_at for each in students)
    assert "the project's reservation then ends" in fresh(students[0]).message

    world.pass_time(clock, hours=2)
    assert fresh(waiter).ready_at == reservation.ends_at and fresh(waiter).time_limit_seconds == 6 * HOUR


def test_a_class_takes_its_reserved_ipus_and_leaves_the_rest_to_others(world, course):
    reservation = reserve(world, course.project, 6, begins_in=0)
    assert reservation.kept == {"pod16": [0, 1, 2, 3, 4, 5]}
    taken = {lesson(world, course).allocation.first_ipu for _ in range(5)}
    others = [world.session(world.user(f"other{n}")) for n in range(3)]
    assert taken < set(range(6))
    assert [each.state for each in others] == ["starting", "starting", "queued"]
    assert {each.time_limit_seconds for each in others} == {6 * HOUR}


def test_a_job_and_a_last_minute_start_wait_and_are_told_why(world, course, clock):
    reservation = reserve(world, course.project, 16, begins_in=4)
    late, job = world.session(), submit(ipujob(), actor=world.user("other"))
    assert "reserved, closed or promised" in late.message and late.latest_start == reservation.ends_at
    world.pass_time(clock, minutes=5)
    assert "reserved for another project" in fresh(late).message and fresh(job).status == "Pending"


def test_a_slow_set_up_does_not_run_into_a_window(world, course, clock):
    reservation, host = reserve(world, course.project, 16), world.hosts[0]
    session = world.session()
    host.sync()
    host.obey = lambda: None
    world.pass_time(clock, minutes=10)
    del host.obey
    world.settle()
    assert fresh(session).deadline <= reservation.starts_at


@pytest.mark.parametrize("queued", [False, True])
def test_what_would_break_a_deadline_or_a_promise_is_refused_with_the_earliest_time(
    world, course, clock, queued
):
    world.session(machine_type="IPUx16", time_limit_seconds=HOUR if queued else 2 * HOUR)
    world.settle()
    if queued:
        world.session(world.user("other"), machine_type="IPUx16", time_limit_seconds=HOUR)
    for ask in (
        lambda **when: reservations.create(course.project, ipus=1, actor=world.admin(), **when),
        lambda **when: maintenance.schedule(actor=world.admin(), **when),
    ):
        with pytest.raises(DoesNotFit, match="The earliest start that fits is 2") as refused:
            ask(**period(begins_in=90, minutes=60))
        earliest = refused.value.earliest
        with pytest.raises(DoesNotFit):
            ask(starts_at=earliest - timedelta(minutes=1), ends_at=earliest + timedelta(hours=1))
        made = ask(starts_at=earliest, ends_at=earliest + timedelta(hours=1))
        assert timedelta(hours=2) < earliest - clock.now < timedelta(hours=2, minutes=3)
        made.delete()
    assert not Reservation.objects.exists()


def test_an_owners_request_holds_nothing_until_it_is_granted(world, course):
    asked = reserve(world, course.project, 16, actor=course.teacher)
    session = world.session()
    assert (asked.state, session.time_limit_seconds) == ("requested", 6 * HOUR)
    with pytest.raises(DoesNotFit):
        reservations.grant(asked, actor=world.admin())
    sessions.stop_session(session, actor=session.user)
    reservations.grant(asked, actor=world.admin())
    assert (fresh(asked).state, fresh(asked).announced) == ("granted", False)
    with pytest.raises(Conflict, match="has been decided"):
        reservations.decline(asked, actor=world.admin())
    with pytest.raises(Forbidden):
        reserve(world, course.project, 1, actor=course.assistant)


def test_ipus_that_nobody_claims_go_back_and_sandboxes_are_warmed_before(world, course, clock):
    reservation, host = reserve(world, course.project, 16, begins_in=12), world.hosts[0]
    empty = reserve(world, course.project, 4, begins_in=600)
    assert host.sync().warm_sandboxes == 0
    world.pass_time(clock, minutes=3)
    assert host.sync().warm_sandboxes == 16
    world.pass_time(clock, minutes=9)
    lesson(world, course)
    other = world.session(world.user("other"))
    world.pass_time(clock, minutes=14)
    assert (outcome(other)[0], host.sync().warm_sandboxes) == ("queued", 15)
    world.pass_time(clock, minutes=1)
    assert (outcome(other)[0], host.sync().warm_sandboxes, fresh(reservation).ipus_kept) == ("running", 0, 1)
    world.pass_time(clock, minutes=590)
    assert fresh(empty).state == "released"


def test_no_session_is_given_time_inside_maintenance(world, course, clock):
    idle = world.workspace(start=False)
    window = maintenance.schedule(actor=world.admin(), reason="New disks", **period(begins_in=30))
    started = [world.session(machine_type=name) for name in ("CPU", "IPUx4")]
    started.append(sessions.open_files(idle, actor=idle.owner))
    world.settle()
    for session in map(fresh, started):
        assert session.deadline <= window.starts_at and "closes for maintenance" in session.message
    assert "New disks" in world.console(world.user()).get("/").text
    world.pass_time(clock, minutes=31)
    waiting = world.session(machine_type="CPU")
    assert "closed for maintenance" in waiting.message and waiting.latest_start == window.ends_at
    maintenance.cancel(window, actor=world.admin())
    assert fresh(waiting).state == "starting"


def test_a_reservation_spans_hosts_unless_the_projects_storage_ties_it_to_a_pool(world, course):
    world.host("second")
    wide = reserve(world, course.project, 30)
    assert sorted(map(len, wide.kept.values())) == [14, 16]
    reservations.cancel(wide, actor=course.teacher)
    Project.objects.filter(pk=course.project.pk).update(storage_pool="second")
    with pytest.raises(Invalid, match="hold the project's /storage do not have 30 IPUs"):
        reserve(world, course.project, 30)
    assert list(reserve(world, course.project, 8).kept) == ["second"]


def test_a_projects_first_files_go_where_its_ipus_are_reserved(world, course):
    world.host("second")
    reserve(world, projects.create("Other", actor=world.user()), 16, begins_in=600)
    [host] = reserve(world, course.project, 16, begins_in=600).kept
    assert host == "second" == lesson(world, course, "teacher").host.name


def test_reserved_ipus_come_with_their_cores(world, course):
    host = world.hosts[0]
    host.facts["cores"] = 12
    host.sync()
    reserve(world, course.project, 8, begins_in=0)
    others = [world.session(world.user(f"other{n}"), machine_type="IPUx1") for n in range(5)]
    assert [each.state for each in others] == ["starting"] * 4 + ["queued"]
    assert [lesson(world, course).state for _ in range(2)] == ["starting"] * 2


@pytest.mark.parametrize(
    ("ipus", "when", "field"),
    [
        (0, {}, "ipus"),
        (17, {}, "ipus"),
        (1, {"begins_in": -60}, "starts_at"),
        (1, {"begins_in": 600_000}, "starts_at"),
        (1, {"minutes": 0}, "ends_at"),
        (1, {"minutes": 50_000}, "ends_at"),
    ],
)
def test_an_impossible_request_names_its_field(world, course, ipus, when, field):
    with pytest.raises(Invalid) as refused:
        reserve(world, course.project, ipus, **when)
    assert refused.value.field == field and not Reservation.objects.exists()
