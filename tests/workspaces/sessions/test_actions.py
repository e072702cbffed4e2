"""Starting, stopping and deleting, in every state of a session."""

import pytest

from tests.support.world import fresh, outcome
from workspaces import protocol
from workspaces.errors import Conflict, Invalid
from workspaces.fleet import hosts
from workspaces.models import IpuHold, MachineType, Workspace
from workspaces.projects import workspaces
from workspaces.protocol import EndReason, Phase
from workspaces.recipes.repository import Reach
from workspaces.sessions import actions as sessions
from workspaces.storage import trash


@pytest.mark.parametrize("verb", [sessions.stop, trash.delete])
@pytest.mark.parametrize("state", ["queued", "starting", "running", "stopping"])
def test_stop_and_delete_are_accepted_in_every_state(world, host, state, verb):
    if state == "queued":
        hosts.cordon(host.row, actor=None)
    session = world.session()
    host.sync() if state == "starting" else world.settle()
    if state == "stopping":
        sessions.stop(session.workspace, actor=session.user)
    assert fresh(session).state == state
    verb(session.workspace, actor=session.user)
    world.settle()
    assert outcome(session) == ("stopped", "user")
    assert not IpuHold.objects.exists()


def test_a_start_during_a_stop_follows_it_with_a_full_new_limit(world, host, running, clock):
    clock.advance(seconds=10)
    sessions.stop(running.workspace, actor=running.user)
    second = sessions.start(running.workspace, actor=running.user)
    assert [order.id for order in host.sync().sessions] == [running.id]
    world.settle()
    assert (fresh(second).deadline - clock.now).total_seconds() == 600


def test_starting_again_alike_changes_nothing_and_unlike_is_refused(running):
    assert sessions.start(running.workspace, actor=running.user, machine_type="IPUx4") == running
    with pytest.raises(Conflict, match="already running on IPUx4"):
        sessions.start(running.workspace, actor=running.user, machine_type="CPU")


def test_a_machine_that_no_host_could_offer_is_refused_but_an_offline_host_queues(world, host, clock):
    MachineType.objects.create(name="IPUx64", ipus=64, cores=1, memory_bytes=1, time_limit_seconds=60)
    with pytest.raises(Invalid, match="the largest host has 16 IPUs"):
        world.workspace(machine_type="IPUx64")
    assert not Workspace.objects.exists()
    clock.advance(minutes=5)
    assert "offline" in world.session().message


def test_a_workspace_stays_with_its_files(world, clock):
    small, _ = world.host("small", ipus=4), world.host("large")
    session = world.session()
    world.settle()
    sessions.stop(session.workspace, actor=session.user)
    world.settle()
    with pytest.raises(Invalid, match="move the workspace"):
        sessions.start(session.workspace, actor=session.user, machine_type="IPUx16")
    hosts.cordon(small.row, actor=None)
    assert (
        "holds this workspace's files is cordoned"
        in sessions.start(session.workspace, actor=session.user).message
    )


def test_the_repository_can_be_corrected_until_it_has_been_cloned(world, host):
    session = world.session(repository="o/misspelt")
    host.sync()
    host.see(session.id, phase=Phase.GONE, end_reason=EndReason.SETUP_FAILED, message="No such repository.")
    host.sync()
    workspaces.change(session.workspace, {"repository": "o/r"}, actor=session.user, reach=Reach())
    sessions.start(session.workspace, actor=session.user)
    assert host.sync().sessions[0].spec.source.location == "https://github.com/o/r"
    world.settle()
    with pytest.raises(Conflict, match="never overwrites"):
        workspaces.change(session.workspace, {"ref": "other"}, actor=session.user, reach=Reach())


def test_deleted_files_are_purged_only_after_the_trash_period(world, host, running, clock):
    trash.delete(running.workspace, actor=running.user)
    world.pass_time(clock, days=6)
    assert host.sync().storage_tasks == []
    world.pass_time(clock, days=1)
    [task] = host.sync().storage_tasks
    assert (task.kind, task.workspace_id) == ("purge", running.volume_id)
    host.answers["storage_tasks"] = [protocol.StorageTaskReport(id=task.id)]
    assert host.sync().storage_tasks == []


def test_files_opened_after_a_failed_clone_stay_put_and_the_address_can_still_be_corrected(world, host):
    workspace = world.workspace(repository="o/misspelt", start=False)
    files = sessions.open_files(workspace, actor=workspace.owner)
    host.sync()
    host.obey()
    host.see(files.id, filled=False)
    host.sync()
    sessions.stop(workspace, actor=workspace.owner)
    world.settle()
    workspaces.change(workspace, {"repository": "o/r"}, actor=workspace.owner, reach=Reach())
    assert (fresh(workspace).storage_pool, fresh(workspace).repository) == ("pod16", "https://github.com/o/r")
