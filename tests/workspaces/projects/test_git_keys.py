"""Where a Git key goes, and which addresses then use SSH."""

import pytest

from podbay.accounts import management
from tests.support.world import fresh
from workspaces.errors import Invalid
from workspaces.models import GitKey
from workspaces.projects import git_keys, trash, workspaces
from workspaces.recipes.repository import Reach
from workspaces.sessions import actions as sessions


def keys_ordered(world, workspace, starter):
    session = sessions.start(workspace, actor=starter)
    [order] = [each for each in world.hosts[0].sync().sessions if each.id == session.id]
    world.settle()
    sessions.stop(workspace, actor=starter)
    world.settle()
    return order.spec.git_keys.own, order.spec.git_keys.deploy


def test_ones_own_key_enters_only_ones_own_workspaces_and_a_deploy_key_no_participants(world, course):
    deploy = git_keys.store(course.project, actor=course.teacher).private_key
    teachers, assistants, adas = (
        git_keys.store(None, actor=each).private_key
        for each in (course.teacher, course.assistant, course.ada)
    )
    lesson, homework = (
        world.workspace(each, project="Course", start=False) for each in (course.teacher, course.ada)
    )
    assert keys_ordered(world, lesson, course.teacher) == (teachers, deploy)
    assert keys_ordered(world, lesson, course.assistant) == ("", deploy)
    assert keys_ordered(world, homework, course.ada) == (adas, "")
    assert keys_ordered(world, homework, course.teacher) == ("", "")
    workspaces.set_consent(lesson, True, actor=course.assistant)
    assert keys_ordered(world, lesson, course.assistant) == (assistants, deploy)


def test_a_key_is_stored_sealed_and_goes_with_its_owner(world, course):
    key = git_keys.store(None, actor=course.ada)
    assert "PRIVATE" in key.private_key and "PRIVATE" not in str(GitKey.objects.values())
    assert "PRIVATE" not in str(world.api(course.ada)("GET", "/me/git-key"))
    git_keys.store(course.project, actor=course.teacher)
    management.delete(course.ada, actor=world.admin())
    trash.delete(course.project, actor=course.teacher)
    trash.purge(course.project, actor=course.teacher)
    assert not GitKey.objects.exists()


def test_a_hosting_services_ssh_address_is_kept_once_there_is_a_key(world):
    def stored(address):
        return world.workspace(repository=address, start=False).repository

    assert stored("git@gitlab.com:g/r.git") == "https://gitlab.com/g/r.git"
    assert stored("me@cluster.example.org:code/r") == "me@cluster.example.org:code/r"
    git_keys.store(None, actor=world.user())
    for address in ("git@gitlab.com:g/r.git", "ssh://git@git.example.org:2222/o/r.git"):
        assert stored(address) == address
    workspace = world.workspace(repository=address, start=False)
    git_keys.delete(None, actor=world.user())
    workspaces.change(workspace, {"ref": "dev"}, actor=world.user(), reach=Reach())
    assert fresh(workspace).repository == address


@pytest.mark.parametrize(
    "address",
    [
        "ssh://-oProxyCommand=x/r",
        "me@example.org:--upload-pack=x",
        "me@localhost:r",
        "ssh://me:secret@example.org/r",
        "ssh://example.org:99999/r",
    ],
)
def test_an_ssh_address_cannot_be_an_option_or_the_server_itself(world, address):
    git_keys.store(None, actor=world.user())
    with pytest.raises(Invalid):
        world.workspace(repository=address, start=False)
