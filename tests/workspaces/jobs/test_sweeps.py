"""Sweeps, on hosts that start nothing."""

import csv
import io

import pytest

from tests.support.world import fresh
from workspaces.errors import Invalid
from workspaces.fleet.sweep import sweep
from workspaces.models import Job, Quota, Session, StorageTask, Volume
from workspaces.protocol import EndReason, Metrics, Phase, Provenance, Results
from workspaces.recipes.jobs.grids import read_sweep

COMMIT = "c" * 40


@pytest.fixture
def api(world):
    return world.api(world.user())


@pytest.fixture
def workspace(world, host, api):
    workspace = world.workspace()
    world.settle()
    api("POST", f"/workspaces/{workspace.id}/stop")
    world.settle()
    return fresh(workspace)


def submit(api, workspace, sweep, *, expect=201, **more):
    return api(
        "POST",
        f"/workspaces/{workspace.id}/jobs",
        {"path": "a/train.py", "sweep": sweep, **more},
        expect=expect,
    )


def copy_and_start(world):
    """Gives the storage tasks that were done."""
    done = []
    while tasks := world.finish_storage_tasks():
        done += tasks
    world.settle()
    return done


def running(job):
    sessions = Session.objects.filter(worker__job=job["id"], state="running").select_related("worker")
    return {session.worker.number: session for session in sessions}


def end(host, session, code=0, **last):
    curves = {name: [(1, 9), (2, value)] for name, value in last.items()}
    results = Results(
        metrics=Metrics(last=last, curves=curves), provenance=Provenance(commit=COMMIT, packages=["torch==2"])
    )
    fields = {"end_reason": EndReason.EXITED, "exit_code": code, "message": f"It exited with status {code}."}
    host.see(session.id, phase=Phase.GONE, results=results, image_version="v1", outputs=["models"], **fields)
    host.sync()


def test_each_combination_runs_on_a_copy_of_one_snapshot_as_ipus_allow(world, host, api, workspace):
    job = submit(api, workspace, {"lr": [0.1, 0.01, 1e-5], "act": ["relu", "a b"]}, parameters={"epochs": 2})
    assert [tuple(each["parameters"].values()) for each in job["workers"][:3]] == [
        (2, 0.1, "relu"),
        (2, 0.1, "a b"),
        (2, 0.01, "relu"),
    ]
    snapshot = Job.objects.get().snapshot_id
    assert [task.source_id for task in world.finish_storage_tasks()] == [workspace.id]
    api("DELETE", f"/workspaces/{workspace.id}")
    copies = world.finish_storage_tasks()
    commands = [order.spec.workload.command for order in host.orders.sessions]
    assert ["python", "./train.py", "--epochs=2", "--lr=0.1", "--act=a b"] in [
        each.command for each in commands
    ]
    assert [task.source_id for task in copies + copy_and_start(world)] == [snapshot] * 6
    assert sorted(running(job)) == [0, 1, 2, 3]

    end(host, running(job)[1], code=1)
    [trim] = copy_and_start(world)
    assert trim.kind == "trim" and {"notebooks", "outputs"}.isdisjoint(trim.folders)
    assert sorted(running(job)) == [0, 2, 3, 4]
    api("DELETE", f"/jobs/{job['id']}")
    assert not Volume.objects.kept().exists()


def test_a_quota_sets_how_many_run_and_how_many_are_copied(world, host, api, workspace):
    Quota.objects.create(user=world.user(), ipus=8)
    job = submit(api, workspace, {"seed": list(range(256))})
    assert len(copy_and_start(world)) == 4 and len(running(job)) == 2


def test_failed_runs_are_retried_and_the_whole_is_run_again_from_the_snapshot(world, host, api, workspace):
    job = submit(api, workspace, {"lr": [1, 2, 3]})
    path, snapshot = f"/jobs/{job['id']}", Job.objects.get().snapshot_id
    copy_and_start(world)
    assert api("POST", f"{path}/retry", expect=409)["code"] == "nothing_failed"
    for number, session in running(job).items():
        end(host, session, code=int(number == 1), loss=number)
    job = api("GET", path)
    assert (job["status"], job["last_message"]) == ("Failed", "1 of 3 runs failed. It exited with status 1.")
    assert (job["commit"], job["image_version"], job["packages"]) == (COMMIT, "v1", ["torch==2"])

    assert [each["metrics"] for each in api("POST", f"{path}/retry")["workers"]] == [
        {"loss": 0},
        {},
        {"loss": 2},
    ]
    copy_and_start(world)
    end(host, running(job)[1], loss=0.5)
    assert api("GET", path)["status"] == "Completed"

    again = api("POST", f"{path}/rerun")
    assert again["sweep"] == {"lr": [1, 2, 3]} and again["name"] != job["name"]
    assert StorageTask.objects.get(kind="copy").source_id == snapshot


def test_runs_sort_by_any_metric_with_nan_last_and_export_as_text(world, host, api, workspace):
    job = submit(api, workspace, {"loss": ["=1+1", "10", "-9", "x"]})
    copy_and_start(world)
    metrics = [{"loss": None}, {"loss": -0.5, "=<b>": 1}, {"loss": 2}, {}]
    for number, session in running(job).items():
        end(host, session, **metrics[number])
    path = f"/jobs/{job['id']}"

    def order(sort):
        return [each["number"] for each in api("GET", f"{path}/workers?sort={sort}")["items"]]

    assert [order("loss"), order("-loss"), order("--loss")] == [[1, 2, 0, 3], [2, 1, 0, 3], [2, 1, 0, 3]]
    assert "loss" in api("GET", f"{path}/workers?sort=los", expect=422)["remedy"]
    assert list(csv.reader(io.StringIO(api("GET", f"{path}/runs.csv?sort=loss").text))) == [
        ["run", "status", "'--loss", "'=<b>", "loss"],
        ["1", "Completed", "10", "1.0", "-0.5"],
        ["2", "Completed", "-9", "", "2.0"],
        ["0", "Completed", "'=1+1", "", "nan"],
        ["3", "Completed", "x", "", ""],
    ]
    assert "1,loss,2,-0.5" in api("GET", f"{path}/curves.csv").text.splitlines()
    page = world.console(world.user()).get(f"{path}/?sort=-loss").text
    assert page.count('<path class="series-') == 3 and "=<b>" not in page and "=&lt;b&gt;" in page


def test_with_no_files_yet_the_first_run_finds_the_commit_for_all(world, host, api):
    workspace = world.workspace(repository="https://example.org/a.git", ref="main", start=False)
    submit(api, workspace, {"lr": [1, 2, 3]})
    [first] = host.sync().sessions
    host.see(first.id, filled=True, commit=COMMIT)
    host.sync()
    sweep()
    assert sorted(order.spec.source.ref for order in host.sync().sessions) == [COMMIT, COMMIT, "main"]


def test_a_snapshot_that_cannot_be_taken_fails_every_run_with_the_cause(world, host, api, workspace):
    job = submit(api, workspace, {"lr": [1, 2]})
    world.finish_storage_tasks("The copy failed: the host's disk is full.")
    assert {each["last_message"] for each in api("GET", f"/jobs/{job['id']}")["workers"]} == {
        "The copy failed: the host's disk is full."
    }
    assert api("POST", f"/jobs/{job['id']}/retry", expect=409)["code"] == "no_files"


@pytest.mark.parametrize(
    "sweep, words",
    [
        ({name: list(range(100)) for name in "abcdefghij"}, "more than 256"),
        ({"a": list(range(257))}, "more than 256"),
        ({"lr": []}, "no values"),
        ({"epochs": [1]}, "both a parameter and swept"),
        ({"a b": [1]}, "cannot be a parameter's name"),
        ({"a": ["x\0"]}, "not plain text"),
        ({"a": ["x" * 200] * 200}, "characters long"),
        ({"lr": 0.1}, "valid list"),
    ],
)
def test_a_bad_sweep_is_refused_at_once(api, workspace, sweep, words):
    problem = submit(api, workspace, sweep, expect=422, parameters={"epochs": 1})
    assert words in problem["detail"] and problem["field"] == "sweep" and not Job.objects.exists()


def test_a_sweep_as_it_is_typed():
    lines = ["\ufefflr = 0.10, 1e-3 ,", "", 'name="a, b", c', "layers = [[1, 2], [3]]"]
    assert read_sweep(lines, "a.py") == {
        "lr": ["0.10", "1e-3"],
        "name": ["a, b", "c"],
        "layers": [[1, 2], [3]],
    }
    assert read_sweep(["lr=0.10,True,x"], "a.ipynb") == {"lr": [0.1, True, "x"]}
    with pytest.raises(Invalid, match="not one list"):
        read_sweep(["layers = [1, 2], [3]"], "a.py")
