"""A session's states, against hosts that report late, twice, wrongly or not at all."""

import pytest
from django.db import IntegrityError, transaction

from tests.support.world import fresh
from workspaces import protocol
from workspaces.errors import Conflict, Invalid
from workspaces.fleet import hosts
from workspaces.fleet.reports import take_report
from workspaces.fleet.sweep import sweep
from workspaces.models import IpuHold, MachineType, Session, Workspace
from workspaces.policy import policy
from workspaces.projects import workspaces
from workspaces.protocol import EndReason, Phase
from workspaces.recipes.repository import Reach
from workspaces.sessions import actions as sessions
from workspaces.storage import trash


@pytest.fixture
def host(world, clock):
    return world.host()


@pytest.fixture
def running(world, host):
    session = world.session(time_limit_seconds=600)
    world.settle()
    return fresh(session)


def outcome(session):
    session = fresh(session)
    return session.state, session.end_reason


def test_ipus_come_free_only_when_the_sandbox_is_seen_to_be_gone(world, host, running):
    sessions.stop(running.workspace, actor=running.user)
    for phase in (Phase.READY, Phase.STOPPING, Phase.UNKNOWN):
        host.see(running.id, phase=phase)
        assert [order.wanted for order in host.sync().sessions] == ["stop"]
        assert IpuHold.objects.count() == 4
    world.settle()
    assert outcome(running) == ("stopped", "user")
    assert not IpuHold.objects.exists()
    kinds = running.events.order_by("id").values_list("kind", flat=True)
    assert [kind.removeprefix("session.") for kind in kinds] == [
        "queued",
        "placed",
        "starting",
        "running",
        "stopping",
        "stopped",
    ]


def test_news_of_the_workspace_alone_is_taken_in(host, running):
    host.see(running.id, usage=protocol.Usage(disk_bytes=123), warnings=["Look."])
    host.sync()
    assert (fresh(running.workspace).disk_bytes, fresh(running.workspace).warnings) == (123, ["Look."])


def test_a_report_that_cannot_be_taken_in_does_not_stop_the_others(world, host, running, monkeypatch):
    other = world.session()
    host.sync()
    host.obey()
    host.see(running.id, log=protocol.LogChunk(offset=0, text="x"))
    monkeypatch.setattr("workspaces.models.LogChunk.save", lambda *args, **kwargs: 1 / 0)
    host.sync()
    assert fresh(other).state == "running"


def test_repeated_and_late_reports_change_nothing(world, host):
    session = world.session()
    host.sync()
    host.see(session.id, step="clone", log=protocol.LogChunk(offset=0, text="one\0"))
    early = host.report()
    host.sync()
    host.see(session.id, step="jupyter", log=protocol.LogChunk(offset=0, text="one\0two"))
    world.settle()
    ready = host.report()
    take_report(host.row, early)
    assert (fresh(session).state, fresh(session).step, session.log_text()) == (
        "running",
        "jupyter",
        "one\ufffdtwo",
    )
    assert session.log_text(5) == "wo"

    sessions.stop(session.workspace, actor=session.user)
    world.settle()
    take_report(host.row, ready)
    assert outcome(session) == ("stopped", "user")


def test_a_host_is_not_believed_about_anothers_session(world, running):
    liar = world.host("liar")
    liar.see(running.id, phase=Phase.GONE)
    liar.sync()
    assert fresh(running).state == "running"


def test_the_database_itself_refuses_a_second_holder_or_sandbox(world, running):
    with pytest.raises(IntegrityError), transaction.atomic():
        IpuHold.objects.create(host=running.host, ipu=running.first_ipu, session=world.session())
    with pytest.raises(IntegrityError), transaction.atomic():
        Session.objects.create(
            **sessions.FILES_ONLY,
            workspace=running.workspace,
            user=running.user,
            host=running.host,
            state="starting",
        )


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


@pytest.mark.parametrize("phases", [[Phase.GONE], [Phase.STOPPING, Phase.GONE]])
def test_a_session_given_back_for_a_faulty_ipu_gets_other_ipus(world, host, phases):
    session = world.session()
    host.sync()
    host.facts["faulty_ipus"] = [1]
    ending = {"place_again": True, "end_reason": EndReason.SETUP_FAILED, "message": "IPU 1 does not answer."}
    for phase in phases:
        host.see(session.id, phase=phase, **ending)
        host.sync()
    world.settle()
    assert (fresh(session).state, fresh(session).first_ipu) == ("running", 4)
    assert host.row.events.filter(kind="host.ipus_withdrawn").count() == 1


def test_a_start_that_never_ends_is_given_up(world, host, clock):
    session = world.session()
    host.sync()
    clock.advance(seconds=policy.start_limit_seconds + 1)
    host.sync()
    sweep()
    world.settle()
    assert outcome(session) == ("failed", "setup_failed")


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
    assert host.sync().chores == []
    world.pass_time(clock, days=1)
    [chore] = host.sync().chores
    assert (chore.kind, chore.workspace_id) == ("purge", running.workspace_id)
    host.answers["chores"] = [protocol.StorageTaskReport(id=chore.id)]
    assert host.sync().chores == []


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
