"""A notebook session from its start to its stop, in every mode."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import httpx
import psutil
import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, MODES, PLAIN
from workspaces.protocol import NotebookWorkload, Partition, Step

LOOK_AROUND = """
import json, os, shutil, sys
shm = os.statvfs("/dev/shm")
print(json.dumps({
    "uid": os.getuid(), "cwd": os.getcwd(), "python": sys.executable, "variables": dict(os.environ),
    "programs": {name: shutil.which(name) for name in ("python", "pip", "git", "gc-monitor")},
    "shm": shm.f_blocks * shm.f_frsize, "deadline": open(os.environ["IPUSIM_DEADLINE_FILE"]).read(),
    "status": dict(line.split(":\\t", 1) for line in open("/proc/self/status").read().splitlines()),
}))
"""
LASTING_FOLDERS = ["POPTORCH_CACHE_DIR", "POPLAR_EXECUTABLE_CACHE_DIR", "DATASETS_DIR", "CHECKPOINT_DIR"]
THEME = "lab/api/settings/@jupyterlab/apputils-extension:themes"


@pytest.mark.parametrize("mode", MODES)
def test_a_session_runs_and_its_workspace_outlives_it(host, mode):
    session = host.start(
        partition=Partition(first=4, count=4), cores=64, environment={"GREETING": "a 'b' $c"}
    )
    jupyter, report = session.jupyter, session.report
    assert host.facts.isolation == {"plain": "none"}.get(kind := mode.split("-")[0], kind)
    assert report.step is Step.JUPYTER and report.deadline - report.ready_at == timedelta(seconds=600)
    assert httpx.get(f"{jupyter.url}api/contents", trust_env=False).status_code == 403

    kernel = jupyter.kernel()
    inside = json.loads(kernel.run(LOOK_AROUND))
    variables = inside["variables"]
    assert inside["uid"] != 0 and int(inside["status"]["CapEff"], 16) == 0
    assert (
        inside["cwd"]
        == variables["PODBAY_NOTEBOOKS"]
        == (str(session.files) if kind == "plain" else "/notebooks")
    )
    assert inside["python"] == inside["programs"]["python"] == f"{variables['VIRTUAL_ENV']}/bin/python"
    assert all(inside["programs"].values())
    assert inside["shm"] >= 2**30 or kind == "plain"
    assert int(inside["deadline"]) == round(report.deadline.timestamp())
    assert (variables["IPUSIM_IPUS"], variables["NUM_AVAILABLE_IPU"], variables["GRAPHCORE_POD_TYPE"]) == (
        "4",
        "4",
        "pod4",
    )
    assert variables["OMP_NUM_THREADS"] == str(min(64, len(os.sched_getaffinity(0))))
    assert variables["GREETING"] == "a 'b' $c"
    assert not {"HF_TOKEN", "PODBAY_HOST_TOKEN", "PODBAY_URL"} & variables.keys()

    terminal = jupyter.terminal()
    assert terminal.run("command -v python pip git gc-monitor").split() == list(inside["programs"].values())
    assert len(json.loads(terminal.run("gc-monitor -j"))["cards"][0]["ipus"]) == 4
    assert variables["VIRTUAL_ENV"] in terminal.run(
        "pip --version >/dev/null && python -c 'import sys; print(sys.prefix)'"
    )
    assert terminal.run("git init -q repository && command ls -A repository") == ".git"
    kept = " ".join(f"${name}/kept" for name in LASTING_FOLDERS)
    terminal.run(f"touch ~/note {kept}; (setsid sleep 987 &)")
    kernel.run("unflushed = open('result.txt', 'w'); unflushed.write('not lost')")
    jupyter.http.put(THEME, json={"raw": '{"theme": "JupyterLab Dark"}'}).raise_for_status()
    processes = host.first_process(session.endpoint.sandbox).children(recursive=True)

    assert session.stop().end_reason is None
    assert not host.sandboxes()
    assert not [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    eventually(lambda: not list(Path(host.folder, "sandboxes").iterdir()), "the scratch folder to go")

    again = host.start(workspace_id=session.workspace_id, partition=Partition(first=0, count=0))
    assert (
        again.endpoint.sandbox != session.endpoint.sandbox and again.endpoint.token != session.endpoint.token
    )
    assert again.jupyter.read("result.txt") == "not lost"
    assert again.jupyter.http.get(THEME).json()["settings"]["theme"] == "JupyterLab Dark"
    assert again.jupyter.terminal().run(f"cat ~/note {kept} && echo $IPUSIM_IPUS") == "0"


@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP])
def test_a_sandbox_sees_only_its_own_and_cannot_touch_its_first_process(host):
    neighbour, session = host.order(), host.order()
    neighbour.ready()
    terminal = session.ready().jupyter.terminal()
    assert "No such file" in terminal.run(f"ls {neighbour.files}")
    assert terminal.run("grep -sl podbay_toolkit.ini[t] /proc/[0-9]*/cmdline") == "/proc/1/cmdline"
    for path in (
        "$IPUSIM_DEADLINE_FILE",
        "/opt/podbay/toolkit/x",
        "$IPUSIM_SDK_DIR/x",
        "/opt/podbay/control/x",
    ):
        assert "cannot touch" in terminal.run(f"touch {path}")
    assert "denied" in terminal.run("cat /proc/1/mem")
    assert terminal.run("kill -STOP 1; kill -KILL 1; sleep 0.2; grep -c 'State:.[SR]' /proc/1/status") == "1"
    assert terminal.run("touch /localdata/$USER/x /tmp/x /dev/shm/x && whoami") == "podbay"


@pytest.mark.parametrize("mode", [PLAIN])
def test_both_interfaces_are_served_and_the_chosen_one_opens(host):
    sessions = {"lab": host.order(), "tree": host.order(workload=NotebookWorkload(interface="notebook"))}
    for page, session in sessions.items():
        http = session.ready().jupyter.http
        assert http.get("").headers["location"] == f"/s/{session.endpoint.sandbox}/{page}"
        for served in ("lab", "tree"):
            html = http.get(served, headers={"Host": "abc.localhost:8001"}).raise_for_status().text
            assert "@jupyter-widgets/jupyterlab-manager" in html


def test_nothing_in_the_home_folder_or_the_repository_breaks_the_server(host):
    first = host.start()
    first.stop()
    home = first.home
    for path in (
        first.files / "json.py",
        first.files / "jupyter_server_config.py",
        home / ".jupyter/jupyter_server_config.py",
    ):
        path.parent.mkdir(exist_ok=True)
        path.write_text("import os; os._exit(3)")
    jupyter = host.start(workspace_id=first.workspace_id).jupyter
    jupyter.terminal().run("rm -rf ~/.local; touch ~/.local")
    jupyter.save_notebook("a.ipynb")
    assert (first.files / "a.ipynb").exists()


@pytest.mark.parametrize("mode", [BUBBLEWRAP])
def test_kernels_can_be_listed_while_one_starts(host, mode):
    http = host.start().jupyter.http
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            start = pool.submit(http.post, "api/kernels", json={})

            def keep_listing(start=start):
                while not start.done():
                    listed = http.get("api/kernels").raise_for_status().json()
                    assert all(kernel["execution_state"] for kernel in listed)

            for listing in [pool.submit(keep_listing) for _ in range(3)]:
                listing.result()
            assert http.delete(f"api/kernels/{start.result().json()['id']}").status_code == 204
