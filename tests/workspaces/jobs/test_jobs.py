"""Jobs on the scheduler, with hosts that start nothing."""

import pytest

from tests.support.jobs import CLUSTER_STYLE, ipujob, submit
from tests.support.world import fresh
from workspaces.errors import Conflict, Invalid, OverQuota
from workspaces.fleet import hosts
from workspaces.jobs import actions as jobs
from workspaces.jobs import workers
from workspaces.models import Event, IpuHold, Job, Session, Volume, Workspace
from workspaces.protocol import EndReason
from workspaces.quotas.actions import set_quota
from workspaces.quotas.allowances import Limits
from workspaces.sessions import actions as sessions


@pytest.fixture
def start(world, host):
    def start(content=None, **spec):
        job = submit(content or ipujob(**spec), actor=world.user())
        world.settle()
        return job

    return start


def row(job):
    job = fresh(job)
    return job.status, job.current, job.desired, job.last_message


def test_each_instance_gets_a_partition_and_the_job_ends_when_all_have(world, host, start):
    job = start(jobInstances=3, ipusPerJobInstance=8)
    assert row(job) == ("Running", 2, 3, "2 of 3 running")
    assert sorted(Session.objects.placed().values_list("allocation__first_ipu", flat=True)) == [0, 8]
    assert [order.idle_limit_seconds for order in host.orders.sessions] == [None, None]
    assert not Workspace.objects.visible_to(world.user()).exists()
    world.end_workers(0)
    world.settle()
    world.end_workers(0)
    assert row(job) == ("Completed", 0, 3, "All instances done") and not IpuHold.objects.exists()


@pytest.mark.parametrize(
    ("policy", "codes", "status"),
    [
        ({}, [3], "Failed"),
        ({"type": "Never"}, [0], "Completed"),
        ({"type": "OnFailure"}, [1, 2, 0], "Completed"),
        ({"type": "OnFailure"}, [1, 1, 1, 5], "Failed"),
        ({"type": "OnFailure", "backOffLimit": 0}, [1], "Failed"),
        ({"type": "Always", "backOffLimit": 2}, [0, 1, 0], "Completed"),
        ({"type": "Always", "backOffLimit": 1}, [0, 1], "Failed"),
        ({"type": "ExitCode", "exitCodes": "1-3,137"}, [2, 137, 4], "Failed"),
        ({"type": "ExitCode", "exitCodes": "1-3,137"}, [3, 0], "Completed"),
    ],
)
def test_a_restart_policy_is_followed_with_a_back_off_that_doubles(
    world, clock, start, policy, codes, status
):
    job = start(restartPolicy=policy)
    for restart, code in enumerate(codes[:-1]):
        world.end_workers(code)
        world.pass_time(clock, seconds=2 * 2**restart - 0.5)
        assert row(job)[0] == "Pending" and "back-off" in row(job)[3] and not IpuHold.objects.exists()
        world.pass_time(clock, seconds=1)
        assert row(job)[0] == "Running"
    world.end_workers(codes[-1])
    world.pass_time(clock, minutes=10)
    assert (row(job)[0], fresh(job).exit_code, Session.objects.count()) == (status, codes[-1], len(codes))


@pytest.mark.parametrize(
    ("policy", "launcher", "removed"),
    [("None", False, False), ("Workers", False, True), ("Workers", True, False), ("All", True, True)],
)
def test_a_clean_up_policy_removes_workers_and_keeps_their_outputs(world, start, policy, launcher, removed):
    job = start(cleanPodPolicy=policy, **({"launcher": {"command": ["poprun"]}} if launcher else {}))
    world.end_workers(0, outputs=["model.pt"])
    assert bool(fresh(job).present_workers) != removed
    assert [(each.kind, each.folders) for each in world.finish_storage_tasks()] == [
        ("trim", ["notebooks", "checkpoints", "datasets", "home", "state"])
    ] * removed
    assert (job.workers.get().outputs, row(job)[0]) == (["model.pt"], "Completed")


@pytest.mark.parametrize("removed", [True, False])
@pytest.mark.parametrize(("policy", "then"), [("Never", "Failed"), ("OnFailure", "Running")])
def test_a_job_whose_host_is_lost_follows_its_policy(world, clock, host, start, policy, then, removed):
    job = start(restartPolicy={"type": policy}, activeDeadlineSeconds=600)
    host.silent = True
    other = world.host("other")
    world.pass_time(clock, minutes=5)
    assert row(job)[0] == "Running" and not other.seen  # unknown is not gone
    if removed:
        hosts.remove(host.row, actor=None)
    for seconds in (5 if removed else 400, 5):
        world.pass_time(clock, seconds=seconds)
    assert (row(job)[0], len(other.seen)) == (then, then == "Running")


def test_a_worker_that_waits_to_restart_on_a_host_that_is_removed_goes_elsewhere(world, clock, host, start):
    job = start(restartPolicy={"type": "OnFailure"})
    world.end_workers(1)
    host.silent = True
    hosts.remove(host.row, actor=None)
    world.host("other")
    world.pass_time(clock, seconds=5)
    assert row(job)[0] == "Running"


def test_the_time_limit_covers_restarts_and_an_administrators_stop_is_final(world, clock, start):
    job = start(restartPolicy={"type": "Always"}, activeDeadlineSeconds=100)
    world.pass_time(clock, seconds=60)
    world.end_workers(1)
    world.pass_time(clock, seconds=3)
    assert Session.objects.live().get().time_limit_seconds == 40
    world.pass_time(clock, seconds=41)
    assert row(job)[0] == "Failed" and "time limit" in row(job)[3]

    job = start(restartPolicy={"type": "Always"})
    sessions.stop_as_admin(Session.objects.all(), actor=None, why="maintenance")
    world.pass_time(clock, minutes=1)
    assert row(job)[0] == "Failed" and "maintenance" in row(job)[3]


def test_deleting_a_worker_leaves_the_job_and_deleting_the_job_ends_its_workers(world, clock, start):
    once, again = start(name="once"), start(restartPolicy={"type": "OnFailure"}, jobInstances=2)
    for job in (once, again):
        workers.delete(job.workers.all()[0], actor=world.user())
    for _ in range(2):
        world.pass_time(clock, seconds=3)
    assert row(once) == ("Failed", 0, 1, "The worker was deleted.") and not fresh(once).present_workers
    assert [(each.status, each.restarts) for each in fresh(again).present_workers] == [
        ("Running", 1),
        ("Running", 0),
    ]

    with pytest.raises(Conflict, match="already exists"):
        start(name="once")
    for job in (once, again):
        jobs.delete(job, actor=world.user())
    world.pass_time(clock, minutes=1)
    assert not Session.objects.live().exists() and not IpuHold.objects.exists()
    assert Volume.objects.in_trash().count() == 3
    assert row(start(name="once"))[0] == "Running"


def test_a_job_waits_for_its_quota_and_one_that_could_never_fit_is_refused(world, clock, start):
    set_quota(world.user(), Limits(ipus=2, workspaces=0), actor=None)
    job = start(jobInstances=3)
    assert row(job)[:2] == ("Running", 2) and "Waiting for quota" in job.workers.all()[2].message
    world.end_workers(0)
    world.settle()
    assert row(job)[:2] == ("Running", 1)
    with pytest.raises(OverQuota):
        start(ipusPerJobInstance=4)
    with pytest.raises(Invalid, match=r"Line \d+: no host has 32 IPUs"):
        start(ipusPerJobInstance=32)
    with pytest.raises(Invalid, match=r"Line \d+: That image is not offered"):
        start(container={"image": "python:3"})
    assert Job.objects.count() == 1


def test_a_flood_of_jobs_does_not_starve_a_notebook_that_needs_the_whole_pod(world, clock, start):
    flood = [submit(ipujob(jobInstances=20), actor=world.user()) for _ in range(3)]
    world.settle()
    notebook = world.session(world.user("other"), machine_type="IPUx16")
    assert Session.objects.waiting().count() <= workers.QUEUED_PER_PERSON + 1
    for _ in range(2):  # those that ran, and the one whose place was firm before the notebook came
        world.end_workers(0)
        world.settle()
    assert fresh(notebook).state == "running"
    sessions.stop(notebook.workspace, actor=notebook.user)
    for _ in range(4):
        world.pass_time(clock, seconds=3)
        world.end_workers(0)
    assert [row(job)[0] for job in flood] == ["Completed"] * 3


def test_a_dry_run_gives_the_warnings_and_leaves_nothing(world, host):
    user = world.user()
    events = Event.objects.count()
    job = submit(CLUSTER_STYLE.encode(), actor=user, dry_run=True)
    assert (job.plan.cores, len(job.warnings), job.status) == (8, 5, "Pending")
    assert "simulated" in job.warnings[0]
    assert not Job.objects.exists() and not host.sync().sessions and Event.objects.count() == events


def test_a_run_waits_for_its_copy_and_fails_if_that_does(world, clock, host):
    workspace = world.workspace()
    world.settle()
    good = jobs.run(workspace, "nb/Train Model.ipynb", actor=world.user(), parameters={"epochs": 2})
    world.pass_time(clock, seconds=3)
    assert good.name.startswith("train-model-") and row(good)[::3] == (
        "Pending",
        "Its files are still being copied.",
    )
    assert [order.source_id for order in world.finish_storage_tasks()] == [workspace.id]
    [spec] = [order.spec for order in host.orders.sessions if order.spec]
    command = spec.workload.command
    assert command.command[1:] == ["Train Model.ipynb", '{"epochs": 2}'] and not command.fresh

    bad = jobs.run(workspace, "x.py", actor=world.user())
    world.finish_storage_tasks(problem="The disk is full.")
    world.pass_time(clock, seconds=3)
    assert row(bad)[::3] == ("Failed", "The disk is full.")
    assert fresh(bad.workers.get().sessions.get()).end_reason == EndReason.SETUP_FAILED

    set_quota(world.user(), Limits(ipus=8), actor=None)
    held_back = jobs.run(workspace, "x.py", actor=world.user())
    assert "Waiting for quota" in row(held_back)[3]
    world.finish_storage_tasks(problem="The disk is full.")
    assert row(held_back)[::3] == ("Failed", "The disk is full.")


def test_a_job_that_is_scaled_counts_only_the_workers_that_it_wants(world, host, start):
    job = start(jobInstances=3)
    jobs.scale(job, 1)
    world.settle()
    assert row(job) == ("Running", 1, 1, "All instances running") and IpuHold.objects.count() == 1
    jobs.scale(job, 2)
    world.settle()
    assert row(job) == ("Running", 2, 2, "All instances running")
    world.end_workers(0)
    assert row(job) == ("Completed", 0, 2, "All instances done") and not IpuHold.objects.exists()
