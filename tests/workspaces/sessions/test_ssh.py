"""Host names, and the pause that keeps an editor from undoing a stop."""

from uuid import uuid4

import pytest

from tests.support.world import fresh
from workspaces.errors import Refusal
from workspaces.sessions import actions as sessions
from workspaces.sessions import ssh


def attempt(workspace, **options):
    """The code of the refusal, or "in"."""
    try:
        ssh.session_to_enter(workspace, actor=workspace.owner, **options)
    except Refusal as refusal:
        return refusal.code
    return "in"


def test_each_name_that_is_given_out_finds_its_workspace(world):
    names = ["Zoë's Model v2", "模型", "Week 1", "week-1", "x" * 100, "0" * 32, str(uuid4())]
    made = [world.workspace(name=name, start=False) for name in names]
    hosts = ssh.host_names(world.user())
    assert [hosts[each.id] for each in made[:4]] == [
        "zoes-model-v2.podbay",
        *(f"{each.id}.podbay" for each in made[1:4]),
    ]
    assert [ssh.find(world.user(), hosts[each.id].upper()) for each in made] == made


@pytest.mark.parametrize("ending", ["stop", "time limit"])
def test_after_an_end_only_ten_minutes_with_no_attempt_let_ssh_start_it(world, clock, ending):
    world.host()
    workspace = world.workspace(start=False, time_limit_seconds=3600)
    assert attempt(workspace) == "starting"
    world.settle()
    assert attempt(workspace) == "in"
    world.pass_time(clock, minutes=30)
    if ending == "stop":
        sessions.stop(workspace, actor=workspace.owner)
        assert attempt(workspace) == "stopped_recently"
        world.settle()
    else:
        world.pass_time(clock, minutes=31)
    for _ in range(3):
        world.pass_time(clock, minutes=9)
        assert attempt(workspace) == "stopped_recently"
    assert not fresh(workspace).session.is_live
    world.pass_time(clock, minutes=10, seconds=1)
    assert attempt(workspace) == "starting"


def test_leaving_the_queue_is_not_undone_but_insisting_works(world):
    world.host(ipus=4)
    world.workspace()
    waiting = world.workspace(name="Waiting")
    assert attempt(waiting) == "queued"
    sessions.stop(waiting, actor=waiting.owner)
    assert [attempt(waiting), attempt(waiting, insist=True)] == ["stopped_recently", "queued"]


def test_attempts_during_somebody_elses_session_prolong_the_pause(world, course, clock):
    workspace = world.workspace(course.teacher, project="Course")
    attempt(workspace)
    sessions.stop(workspace, actor=course.teacher)
    sessions.start(workspace, actor=course.assistant)
    for _ in range(3):
        world.pass_time(clock, minutes=9)
        assert attempt(workspace) == "session_not_shared"
    sessions.stop(workspace, actor=course.assistant)
    assert attempt(workspace) == "stopped_recently"


def test_a_session_that_had_no_ssh_makes_no_pause(world):
    world.host()
    workspace = world.workspace()
    world.settle()
    sessions.stop(workspace, actor=workspace.owner)
    world.settle()
    assert attempt(workspace) == "starting"


def test_a_workspace_that_is_open_without_ipus_is_entered_while_it_waits(world):
    world.host(ipus=4)
    world.workspace()
    waiting = world.workspace(name="Waiting")
    files = sessions.open_files(waiting, actor=waiting.owner)
    world.settle()
    assert ssh.session_to_enter(waiting, actor=waiting.owner) == files


def test_a_viewer_and_a_classmate_start_nothing(world, course):
    workspace = world.workspace(course.ada, project="Course", start=False)
    with pytest.raises(Refusal, match="Only an editor"):
        ssh.session_to_enter(ssh.find(course.auditor, str(workspace.id)), actor=course.auditor)
    with pytest.raises(ssh.UnknownHost):
        ssh.find(course.ben, str(workspace.id))
    assert fresh(workspace).session is None
