"""What a participant has and lacks, and what those who teach can do."""

import pytest

from tests.support.jobs import ipujob, submit
from tests.support.world import fresh, outcome
from workspaces.errors import Conflict, Forbidden
from workspaces.models import Role
from workspaces.projects import members, secrets, variables
from workspaces.sessions import actions as sessions
from workspaces.storage import copies, trash


@pytest.fixture
def spec_of(world, course):
    """Start a workspace, give what its host is told, and stop it."""
    for name, marked in (("GRADES_KEY", False), ("DATA_KEY", True)):
        secrets.store(course.project, name, "value", actor=course.teacher, for_participants=marked)

    def spec_of(workspace, user):
        world.finish_storage_tasks()
        session = sessions.start(workspace, actor=user)
        [spec] = [order.spec for order in world.hosts[0].sync().sessions if order.id == session.id]
        world.settle()
        sessions.stop(workspace, actor=user)
        world.settle()
        return spec

    return spec_of


def test_lists_show_a_participant_only_their_own_and_teachers_everybodys(world, course):
    for user in (course.teacher, course.ada, course.ben):
        world.workspace(user, project="Course", name="Week 1", machine_type="IPUx1")
        trash.delete(world.workspace(user, project="Course", start=False), actor=user)
        submit(ipujob(name="train"), actor=user, project="Course")
    with pytest.raises(Conflict, match="already exists"):
        submit(ipujob(name="train"), actor=course.ada, project="Course")

    def owners(user, path):
        return sorted(each["owner"] for each in world.api(user)("GET", path)["items"])

    for path in ("/workspaces", "/jobs", "/trash", "/workspaces?project=Course&search=week"):
        assert owners(course.ada, path) == ["ada"]
        assert owners(course.assistant, path) == ["ada", "ben", "teacher"]
    assert owners(course.teacher, f"/workspaces?project={course.project.id}&owner=Ben") == ["ben"]
    assert owners(course.ada, "/workspaces?owner=ben") == []
    for page in (
        "/",
        "/jobs/",
        "/trash/",
        *(f"/projects/{course.project.id}/{part}" for part in ("", "members/")),
    ):
        assert ">ben" not in world.console(course.ada).get(page).text
        assert ">ben" in world.console(course.teacher).get(page).text


def test_a_participants_code_never_meets_more_than_a_participant_may_have(world, course, spec_of):
    for user in (course.teacher, course.ada):
        secrets.store_own(f"OWN_{user.username}", "value", actor=user)
    secrets.store(course.teacher.personal_project, "PERSONAL_PROJECTS", "value", actor=course.teacher)
    theirs = world.workspace(course.ada, project="Course", start=False)
    spec = spec_of(theirs, course.ada)
    assert spec.of_participant and set(spec.secrets) == {"DATA_KEY", "OWN_ada"}

    marking = spec_of(theirs, course.teacher)
    assert marking.of_participant and set(marking.secrets) == {"DATA_KEY"}
    assert marking.home.user == course.teacher.pk
    fork = spec_of(copies.fork(theirs, actor=course.teacher, start=False), course.teacher)
    assert fork.of_participant and not fork.secrets
    taken_along = copies.fork(theirs, actor=course.ada, project="ada", start=False)
    assert not spec_of(taken_along, course.ada).of_participant

    listed = world.api(course.ada)("GET", f"/projects/{course.project.id}/secrets")["items"]
    assert [each["name"] for each in listed] == ["DATA_KEY"]


def test_no_second_fork_or_new_role_gives_a_participants_code_more(world, course, spec_of):
    secrets.store_own("OWN", "value", actor=course.assistant)
    theirs = world.workspace(course.ada, project="Course", start=False)
    first = copies.fork(theirs, actor=course.assistant, start=False)
    second = copies.fork(first, actor=course.assistant, project="Course", start=False)
    for role in (Role.PARTICIPANT, Role.EDITOR):
        members.set_member(course.project, "assistant", role, actor=course.teacher)
    world.api(world.admin())("DELETE", f"/admin/users/{course.teacher.pk}?hand_over_to=assistant")
    assert set(spec_of(fresh(second), course.assistant).secrets) == {"DATA_KEY"}


def test_own_secrets_enter_a_fork_only_if_they_entered_its_source(world, course, spec_of):
    secrets.store_own("OWN", "value", actor=course.assistant)
    for owner, enters in ((course.assistant, True), (course.teacher, False)):
        source = world.workspace(owner, project="Course", start=False)
        fork = copies.fork(source, actor=course.assistant, start=False)
        assert ("OWN" in spec_of(fork, course.assistant).secrets) == enters


def test_a_change_of_role_changes_what_their_workspaces_get(world, course, spec_of):
    workspace = world.workspace(course.assistant, project="Course")
    world.settle()
    members.set_member(course.project, "assistant", Role.PARTICIPANT, actor=course.teacher)
    world.settle()
    assert fresh(workspace).session.has_ended
    assert set(spec_of(fresh(workspace), course.assistant).secrets) == {"DATA_KEY"}
    members.set_member(course.project, "assistant", Role.EDITOR, actor=course.teacher)
    assert set(spec_of(fresh(workspace), course.assistant).secrets) == {"DATA_KEY", "GRADES_KEY"}


def test_a_participant_enters_no_session_that_a_teacher_started_even_if_it_is_shared(world, course):
    workspace = world.workspace(course.ada, project="Course", start=False)
    session = sessions.start(workspace, actor=course.teacher)
    world.settle()
    sessions.set_shared(session, True, actor=course.teacher)
    for user, gets_in in ((course.ada, False), (course.assistant, True)):
        assert (
            "ticket" in world.console(user).get(f"/workspaces/{workspace.id}/open/")["Location"]
        ) == gets_in


def test_a_teacher_extends_and_stops_every_participant_and_nobody_else(world, course):
    started = [
        world.session(user, project="Course", time_limit_seconds=seconds)
        for user, seconds in ((course.ada, 600), (course.ben, 6 * 3600), (course.teacher, 600))
    ]
    world.settle()
    api, path = world.api(course.assistant), f"/projects/{course.project.id}/participants"
    extended = api("POST", f"{path}/extend", {"seconds": 900})
    assert extended["done"] == 1 and extended["refused"][0].startswith("Test of ben: This session may have")
    assert [fresh(each).time_limit_seconds for each in started] == [1500, 6 * 3600, 600]
    assert api("POST", f"{path}/stop")["done"] == 2
    world.settle()
    assert [outcome(each)[0] for each in started] == ["stopped", "stopped", "running"]


def test_a_variable_is_plain_and_a_persons_own_secret_enters_only_where_they_agree(world, course, spec_of):
    api, path = world.api(course.assistant), f"/projects/{course.project.id}"
    for name, value in (("WANDB_MODE", "disabled"), ("TOKEN", "the project's"), ("EMPTY", "")):
        api("PUT", f"{path}/variables/{name}", {"value": value})
    assert world.api(course.ada)("GET", f"{path}/variables/WANDB_MODE")["value"] == "disabled"
    assert api("PUT", f"{path}/variables/DATA_KEY", {"value": "x"}, expect=409)["code"] == "name_taken"
    assert api("PUT", f"{path}/secrets/TOKEN", {"value": "x"}, expect=409)["code"] == "name_taken"
    with pytest.raises(Forbidden):
        variables.store(course.project, "A", "b", actor=course.ada)
    assert "mine" not in str(api("PUT", "/me/secrets/TOKEN", {"value": "mine"}))

    own, others = (
        world.workspace(user, project="Course", start=False) for user in (course.assistant, course.teacher)
    )
    spec = spec_of(own, course.assistant)
    assert spec.environment == {"WANDB_MODE": "disabled", "EMPTY": ""} and spec.secrets["TOKEN"] == "mine"
    assert "TOKEN" not in spec_of(own, course.teacher).secrets
    assert "TOKEN" not in spec_of(others, course.assistant).secrets
    api("POST", f"/workspaces/{others.id}/jobs", {"path": "a.py"})
    world.finish_storage_tasks()
    assert ["TOKEN" in order.spec.secrets for order in world.hosts[0].sync().sessions] == [False]
    assert api("PUT", f"/workspaces/{others.id}/own-secrets") == {"given": True}
    assert spec_of(others, course.assistant).secrets["TOKEN"] == "mine"
