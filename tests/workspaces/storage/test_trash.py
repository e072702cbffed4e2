"""The trash: counted, shown, and emptied."""

import pytest

from tests.support.jobs import ipujob, submit
from tests.support.world import GIB, fresh
from workspaces.errors import NotFound, OverQuota
from workspaces.jobs import actions as jobs
from workspaces.models import LogChunk, Role, Workspace
from workspaces.projects import actions as projects
from workspaces.projects import members
from workspaces.protocol import LogChunk as Log
from workspaces.protocol import Usage
from workspaces.quotas import allowances
from workspaces.quotas.actions import set_quota
from workspaces.sessions import actions as sessions
from workspaces.storage import trash


@pytest.fixture
def host(world):
    return world.host()


def deleted_workspace(world, host, user, **recipe):
    """It has 2 GiB of files, and a log."""
    workspace = world.workspace(user, **recipe)
    world.settle()
    host.see(workspace.sessions.get().id, usage=Usage(disk_bytes=2 * GIB), log=Log(offset=0, text="Hello\n"))
    world.settle()
    trash.delete(workspace, actor=user)
    world.settle()
    return workspace


def test_the_trash_counts_against_the_quota_until_it_is_emptied(world, host):
    user, api = world.user(), world.api(world.user())
    set_quota(user, allowances.Limits(disk_bytes=GIB), actor=None)
    workspace = deleted_workspace(world, host, user)
    with pytest.raises(OverQuota, match="2 GiB of it in the trash"):
        world.workspace()
    assert [each["disk_bytes"] for each in api("GET", "/trash")["items"]] == [2 * GIB]
    assert b"Emptying it frees 2" in world.console(user).get("/trash/").content

    api("DELETE", f"/trash/{workspace.id}", expect=204)
    assert [(order.kind, order.workspace_id) for order in world.finish_storage_tasks()] == [
        ("purge", workspace.id)
    ]
    assert api("GET", "/trash")["items"] == [] and not LogChunk.objects.exists()
    api("POST", f"/trash/{workspace.id}/restore", expect=404)
    assert world.session().state == "starting"


def test_only_what_is_in_the_trash_can_be_purged(world, host):
    workspace = world.workspace()
    world.api(world.user())("DELETE", f"/trash/{workspace.id}", expect=404)
    world.api(world.user())("DELETE", "/trash", expect=204)
    assert fresh(workspace).purged_at is None


def test_people_empty_their_own_trash_and_an_administrator_anybodys(world, host):
    owner, editor = world.user(), world.user("editor")
    members.set_member(projects.create("Team", actor=owner), "editor", Role.EDITOR, actor=owner)
    owners = deleted_workspace(world, host, owner, project="Team")
    deleted_workspace(world, host, editor, project="Team")
    world.api(editor)("DELETE", f"/trash/{owners.id}", expect=403)
    world.console(editor).post("/trash/empty/")
    assert list(Workspace.objects.in_trash()) == [owners]

    admin = world.api(world.admin())
    [listed] = admin("GET", "/admin/trash")["items"]
    assert (listed["owner"], listed["disk_bytes"]) == ("researcher", 2 * GIB)
    admin("DELETE", f"/trash/{listed['id']}", expect=204)
    assert not Workspace.objects.in_trash().exists()


def test_a_deleted_jobs_files_count_too_and_can_be_removed_alone(world, host):
    user, api = world.user(), world.api(world.user())
    kept, job = deleted_workspace(world, host, user), submit(ipujob(), actor=user)
    world.settle()
    world.end_workers(0, usage=Usage(disk_bytes=GIB))
    jobs.delete(job, actor=user)
    assert allowances.user_allowance(user).disk_in_use() == 3 * GIB
    assert [each["disk_bytes"] for each in api("GET", "/trash/jobs")["items"]] == [GIB]
    api("DELETE", "/trash/jobs", expect=204)
    assert list(Workspace.objects.in_trash()) == [kept]


def test_a_workspace_comes_back_until_its_time_is_over_and_then_its_logs_go_too(world, host, clock):
    user = world.user()
    workspace = deleted_workspace(world, host, user)
    world.pass_time(clock, days=6)
    trash.restore(workspace, actor=user)
    world.pass_time(clock, days=2)
    assert not world.finish_storage_tasks() and LogChunk.objects.exists()
    assert sessions.start(workspace, actor=user).state == "starting"

    trash.delete(workspace, actor=user)
    world.pass_time(clock, days=7, seconds=1)
    with pytest.raises(NotFound):
        trash.restore(workspace, actor=user)
    assert [order.kind for order in world.finish_storage_tasks()] == ["purge"]
    assert not LogChunk.objects.exists() and allowances.user_allowance(user).disk_in_use() == 0
