"""Jobs through the client, on a real `podbay up` on Docker."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import engine
from tests.agent.services import commit, wheel
from tests.support.installation import running_podbay
from tests.support.jobs import CLUSTER_STYLE, ipujob
from tests.support.team import team_job


@pytest.fixture(scope="module")
def running():
    with running_podbay("docker", PODBAY_JOB_BACKOFF_SECONDS="0.2") as podbay:
        yield podbay


@pytest.fixture
def podbay(running):
    yield running
    running.api.clear()
    eventually(lambda: running.api.ipus_free() == 16, "all IPUs to be free")


def cell(source, *tags):
    metadata = {"tags": list(tags)}
    return {
        "cell_type": "code",
        "source": source,
        "metadata": metadata,
        "outputs": [],
        "execution_count": None,
    }


def test_a_file_of_two_jobs_from_create_to_delete(podbay, tmp_path):
    def job(*arguments):
        return podbay.run("job", *arguments, cwd=tmp_path)

    script = "echo x >> /outputs/runs; echo run $(wc -l < /outputs/runs); exit 7"
    retried = ipujob(
        script,
        name="retried",
        restartPolicy={"type": "OnFailure", "backOffLimit": 1},
        cleanPodPolicy="Workers",
    )
    text = f"{CLUSTER_STYLE}---\n{retried.decode()}".replace("\n", "\r\n")
    (tmp_path / "jobs.yaml").write_text(text, encoding="utf-8-sig", newline="")
    (tmp_path / "typo.yaml").write_text(text.replace("cleanPodPolicy", "cleanPolicy"))
    assert job("create", "-f", "jobs.yaml", "--dry-run").count("created (dry run)") == 2
    refused = podbay.podbay("job", "create", "-f", tmp_path / "typo.yaml")
    assert (
        f"Line {text.count(chr(10))}: " in refused.stderr and "Did you mean cleanPodPolicy?" in refused.stderr
    )
    assert json.loads(job("list", "--json"))["count"] == 0

    created = podbay.podbay("job", "create", "-f", tmp_path / "jobs.yaml")
    name = re.fullmatch(
        r"ipujob\.graphcore\.ai/(training-\w{5}) created\n.*/retried created\n", created.stdout
    )[1]
    assert "cpu was lowered from 32 to 8" in created.stderr
    log = job("logs", "-f", f"{name}-worker-0")
    assert log.startswith("größer\n") and "has 2 reconfigurable IPUs" in log
    assert podbay.podbay("job", "wait", "retried").returncode == 7
    assert job("wait", name) == f"{name} Completed: All instances done\n"
    header, _, row = (" ".join(line.split()) for line in job("list").splitlines())
    assert header == "NAME STATUS CURRENT DESIRED LASTMESSAGE AGE"
    assert re.fullmatch(rf"{name} Completed 0 1 All instances done \d+[sm]", row)

    assert [line.split()[0] for line in job("workers").splitlines()] == ["NAME", f"{name}-worker-0"]
    assert job("logs", "retried-worker-0") == "run 1\n==> retried-worker-0, restart 1 <==\nrun 2\n"
    job("outputs", "retried")
    assert (tmp_path / "retried-worker-0/runs").read_text() == "x\nx\n"
    assert "It was given up after 1 restart." in job("describe", "retried")

    assert "(dry run)" in job("delete", name, "--dry-run")
    job("delete", f"{name}-worker-0")
    assert job("logs", name) == log and json.loads(job("describe", name, "--json"))["workers"] == []
    job("delete", name, "retried")
    assert "no job called retried" in podbay.podbay("job", "logs", "retried").stderr


@pytest.mark.full
def test_a_notebook_and_a_script_run_on_a_copy_of_a_workspace(podbay, tmp_path):
    cells = [
        cell("epochs = 1", "parameters"),
        cell("import tool\nprint(tool.NAME, open('data').read(), epochs + 1)"),
    ]
    notebook = {
        "cells": [*cells, cell("assert epochs < 9")],
        "metadata": {},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    files = {
        "nb/{a} b.ipynb": json.dumps(notebook),
        "nb/data": "committed",
        "tool-1.0-py3-none-any.whl": wheel("tool"),
    }
    commit(
        podbay.root / "project",
        files | {"wipe.py": "import shutil, sys; shutil.rmtree('nb'); print(sys.argv)"},
    )
    jupyter = podbay.api.jupyter(podbay.api.create("Work", repository=str(podbay.root / "project")))
    jupyter.terminal().run("pip install --no-index ./tool-*.whl; printf edited > nb/data")

    runs = {"good": ["nb/{a} b.ipynb", "-p", "epochs=2"], "bad": ["nb/{a} b.ipynb", "-p", "epochs=9"]}
    for name, arguments in (runs | {"script": ["wipe.py", "-p", "why=a b"], "absent": ["x.ipynb"]}).items():
        podbay.run("job", "run", "Work", *arguments, "--name", name, "--machine-type", "IPUx1")
    logs = {name: podbay.run("job", "logs", "-f", name) for name in ("good", "bad", "script", "absent")}
    assert "tool edited 3\n" in logs["good"] and "raised AssertionError" in logs["bad"]
    assert logs["script"] == "['./wipe.py', '--why=a b']\n" and "has no notebook x.ipynb" in logs["absent"]
    assert jupyter.read("nb/data") == "edited"
    for name, status, printed in [("good", 0, "tool edited 3"), ("bad", 1, "tool edited 10")]:
        assert podbay.podbay("job", "wait", name).returncode == status
        podbay.run("job", "outputs", name, tmp_path)
        executed = (tmp_path / f"{name}-worker-0/{{a}} b.ipynb").read_text()
        assert printed in executed and json.loads(executed)["metadata"]["kernelspec"]["name"] == "python3"


@pytest.mark.full
def test_poprun_is_a_launcher(podbay):
    code = "import popdist; print('instance', popdist.getInstanceIndex(), popdist.getNumLocalReplicas())"
    command = ["poprun", "--num-instances", "2", "--num-replicas", "4", "python", "-c", code]
    name = podbay.api.submit(ipujob(ipusPerJobInstance="4", launcher={"command": command}))["name"]
    assert sorted(re.findall(r"instance (\d) (\d)", podbay.run("job", "logs", "-f", name))) == [
        ("0", "2"),
        ("1", "2"),
    ]
    assert "Completed" in podbay.run("job", "wait", name)


@pytest.mark.full
def test_two_hundred_jobs_beside_notebooks_all_end_and_starve_nobody(podbay):
    api, other = podbay.api, podbay.sign_up("other")
    kernel = other.jupyter(other.create(machine_type="IPUx1")).kernel()
    kernel.run("kept = 42")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(api.submit, [ipujob("echo done")] * 200))

    def statuses():
        return [job["status"] for job in api("GET", "/jobs?limit=500")["items"]]

    other.jupyter(other.create(machine_type="IPUx4"))
    assert statuses().count("Pending") > 50, "the notebook waited for most of the jobs"
    eventually(
        lambda: time.sleep(3) or not {"Pending", "Running"} & set(statuses()), "every job", seconds=900
    )
    assert statuses() == ["Completed"] * 200
    kernel.connect()
    assert (api.ipus_free(), len(podbay.sandboxes()), kernel.run("print(kept)")) == (11, 2, "42")
    other.clear()


def test_two_workers_give_the_weights_of_one_process(podbay):
    job = podbay.api.submit(team_job())
    assert podbay.podbay("job", "wait", job["name"]).returncode == 0, podbay.run("job", "logs", job["name"])
    log = podbay.run("job", "logs", f"{job['name']}-launcher")
    assert "instance 0 agrees, on 2 IPUs" in log and "instance 1 agrees, on 2 IPUs" in log
    assert podbay.api("GET", f"/jobs/{job['id']}")["workers"][0]["outputs"] == ["0", "1"]


def test_only_its_team_reaches_a_worker_and_all_end_when_one_is_lost(podbay):
    def reach(address):
        return f"timeout 3 bash -c '</dev/tcp/{address}/8091' 2>/dev/null && echo reached || echo refused"

    first = "${IPUSIM_POPRUN_HOSTS%,*}"
    script = (
        f'until bash -c "</dev/tcp/{first}/8091"; do sleep 1; done; echo $IPUSIM_POPRUN_HOSTS up; sleep 600'
    )
    job = podbay.api.submit(team_job(script))
    hosts = eventually(lambda: re.search(r"(\S+),\S+ up", podbay.api("GET", f"/jobs/{job['id']}/logs")), "it")
    members = [engine().inspect_container(f"podbay-{each}") for each in podbay.sandboxes()]
    [worker] = [each for each in members if f'"{hosts[1]}"' in json.dumps(each["NetworkSettings"])]
    addresses = [each["IPAddress"] for each in worker["NetworkSettings"]["Networks"].values()]
    assert len(members) == 3 and len(addresses) == 2 and podbay.api.ipus_free() == 12

    stranger = podbay.api.submit(ipujob("; ".join(map(reach, addresses))))
    podbay.run("job", "wait", stranger["name"])
    assert podbay.run("job", "logs", stranger["name"]).split()[-2:] == ["refused", "refused"]

    engine().remove_container(worker["Id"], force=True)
    assert podbay.podbay("job", "wait", job["name"]).returncode == 137
    assert "Worker 0 ended" in podbay.api("GET", f"/jobs/{job['id']}")["last_message"]
    team = worker["Config"]["Labels"]["podbay.team"]
    assert not podbay.sandboxes() and not engine().networks(filters={"label": f"podbay.team={team}"})
