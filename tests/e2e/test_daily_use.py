"""Copying, sharing and reaching into workspaces, through the client and the gateway of a real `podbay up`."""

import hashlib
import json
import os
import tarfile
import threading
import time

import httpx
import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP
from tests.agent.services import wheel
from tests.support.installation import SessionJupyter, running_podbay
from workspaces.agent.background import in_background

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def running():
    with running_podbay(BUBBLEWRAP) as podbay:
        yield podbay


@pytest.fixture
def podbay(running):
    yield running
    running.api.clear()


def test_exec_and_cp(podbay, tmp_path):
    (local := tmp_path / "a b").mkdir()
    (local / "data").write_bytes(data := os.urandom(3 * 2**20))
    (local / "link").symlink_to("/etc/hostname")
    workspace = podbay.api.create("my: work", start=False)
    assert "Start it with podbay start" in podbay.podbay("exec", workspace["id"], "true").stderr
    podbay.run("edit", workspace["id"], "--name", "work")
    podbay.run("cp", local, "work:")
    assert podbay.api.session_in(workspace, "stopped")["files_only"]

    podbay.api.start(workspace)
    done = podbay.podbay(
        "exec", "work", "--", "sh", "-c", "cat; sha256sum a*/data; pwd >&2; exit 3", input="typed\n"
    )
    assert (done.returncode, done.stderr) == (3, "/notebooks\n")
    assert done.stdout == f"typed\n{hashlib.sha256(data).hexdigest()}  a b/data\n"
    assert podbay.run("exec", "work", "printenv", "-0", "NUM_AVAILABLE_IPU") == "4\0"
    assert podbay.podbay("exec", "work", "no-such-program", input="").returncode == 127

    podbay.run("cp", local / "data", "work:~/new/-renamed")
    podbay.run("cp", "work:~/new/-renamed", tmp_path)
    podbay.run("cp", "work:a b", tmp_path / "back")
    assert (tmp_path / "-renamed").read_bytes() == (tmp_path / "back/data").read_bytes() == data
    assert os.readlink(tmp_path / "back/link") == "/etc/hostname"
    podbay.run("cp", "work:", tmp_path / "all")
    assert (tmp_path / "all/a b/data").read_bytes() == data
    assert "No such file" in podbay.podbay("cp", "work:absent", tmp_path).stderr


def test_a_team_shares_a_project_and_a_viewer_forks_and_downloads(podbay, tmp_path):
    viewer = podbay.sign_up("a.b+c@example.org")
    podbay.run("project", "create", "Team")
    podbay.run("project", "add-member", "Team", "a.b+c@example.org", "--role", "viewer")
    podbay.run("secret", "set", "TOKEN", "--project", "Team", input="hunter2\n")
    assert (
        "TOKEN" in (listed := podbay.run("secret", "list", "--project", "Team")) and "hunter2" not in listed
    )
    workspace = podbay.api.create("实验 1", project="Team")
    jupyter = podbay.api.jupyter(workspace)
    (tmp_path / "tool-1.0-py3-none-any.whl").write_bytes(wheel("tool"))
    podbay.run("cp", tmp_path / "tool-1.0-py3-none-any.whl", "实验 1:/tmp")
    look = "tool; cat work ~/private /storage/shared 2>/dev/null; echo $TOKEN."
    jupyter.terminal().run(
        "pip install --no-index /tmp/*.whl; echo work > work; echo home > ~/private; "
        "echo team > /storage/shared; truncate -s 200M sparse; ln -s /etc/hostname link"
    )
    assert SessionJupyter(jupyter.url, viewer.token).http.get("api/contents").status_code == 403

    theirs = viewer("POST", f"/workspaces/{workspace['id']}/fork", {})
    assert viewer.jupyter(theirs).terminal().run(look) == "tool\nwork\n."
    podbay.run("fork", "实验 1", "Mine")
    assert podbay.run("exec", "Mine", "sh", "-c", look) == "tool\nwork\nhome\nteam\nhunter2.\n"
    assert podbay.run("exec", "Mine", "stat", "-c", "%s %b", "sparse") == f"{200 * 2**20} 0\n"
    viewer("DELETE", f"/workspaces/{theirs['id']}")

    podbay.run("delete", "实验 1", "--yes")
    assert "实验 1" in podbay.run("trash")
    podbay.run("undelete", "实验 1")
    podbay.run("download", "实验 1", tmp_path / "work.tar.gz")
    with tarfile.open(tmp_path / "work.tar.gz") as archive:
        assert archive.extractfile("1/work").read() == b"work\n" and archive.getmember("1/link").issym()
    assert not list(podbay.data.glob("control/transfers/*"))
    assert "admin stopped it." in podbay.run("sessions", "实验 1")


def test_an_editor_and_a_web_app_come_through_the_gateway_and_use_is_recorded(podbay):
    workspace = podbay.api.create("Busy")
    jupyter = podbay.api.jupyter(workspace)
    as_an_editor = httpx.get(
        f"{jupyter.url}api/kernelspecs", params={"token": podbay.api.token}, trust_env=False
    )
    assert as_an_editor.json()["default"] == "python3"

    kernel = jupyter.kernel()
    port = kernel.run(
        "import http.server as h, threading, poptorch, torch\n"
        "server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
        "threading.Thread(target=server.serve_forever, daemon=True).start()\n"
        "(model := poptorch.inferenceModel(torch.nn.ReLU()))(torch.ones(1)); print(server.server_port)"
    ).split()[-1]
    jupyter.write("page.txt", "served")
    assert jupyter.http.get(f"proxy/{port}/page.txt").text == "served"
    assert httpx.get(f"{jupyter.url}proxy/{port}/page.txt", trust_env=False).status_code == 401

    def readings():
        return json.loads(podbay.run("usage", "Busy", "--json"))["items"]

    kernel.send("while True: pass")
    eventually(
        lambda: any(each["ipus_attached"] == 1 and each["cores"] > 0.1 for each in readings()), readings
    )
    assert readings()[-1]["memory_bytes"] > 2**27


def test_large_saves_and_transfers_arrive_whole_and_leave_the_gateways_memory_flat(podbay):
    jupyter = podbay.api.jupyter(podbay.api.create(machine_type="CPU"))
    gateway, done, sizes = podbay.service("gateway"), threading.Event(), []

    def watch():
        while not done.wait(0.05):
            sizes.append(gateway.memory_info().rss)

    text = os.urandom(20 * 2**20).hex()
    cell = {"id": "a", "cell_type": "raw", "source": text, "metadata": {}}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    jupyter.write("first", "so that the gateway has loaded all that it needs")
    threading.Thread(target=watch).start()
    try:
        jupyter.http.put(
            "api/contents/big.ipynb", json={"type": "notebook", "content": notebook}
        ).raise_for_status()
        assert jupyter.read("big.ipynb")["cells"][0]["source"] == text
        content = os.urandom(100 * 2**20).hex()
        jupyter.write("big.txt", content)
        assert jupyter.http.get("files/big.txt").text == content
    finally:
        done.set()
    assert max(sizes) - sizes[0] < 30 * 2**20


def test_a_silent_terminal_and_a_slow_download_outlast_six_minutes(podbay):
    jupyter = podbay.api.jupyter(podbay.api.create(machine_type="CPU"))
    terminal = jupyter.terminal()
    expected = terminal.run("head -c 72M /dev/urandom > slow; sha256sum slow").split()[0]
    digest = hashlib.sha256()
    awake = in_background(lambda: terminal.run("sleep 360; echo awake", pings=20))
    with jupyter.http.stream("GET", "files/slow") as download:
        for block in download.iter_bytes(2**20):
            digest.update(block)
            time.sleep(5)
    assert (digest.hexdigest(), awake.result(90)) == (expected, "awake")
