"""A real `podbay up`: the commands, open connections, and a second agent."""

import hashlib
import json
import os
import shlex
import subprocess
import time
from contextlib import contextmanager

import pytest
import websocket

from tests.agent.control_plane import eventually
from tests.agent.harness import PLAIN
from tests.support.installation import running_podbay

pytestmark = pytest.mark.full

FILL = """
import os, pathlib, random
pathlib.Path("data/深い").mkdir(parents=True)
pathlib.Path("data/深い/weights.bin").write_bytes(random.Random(1).randbytes(5_000_000))
pathlib.Path("run.sh").write_text("true"); os.chmod("run.sh", 0o750)
os.symlink("/etc/hostname", "outside")
pathlib.Path.home().joinpath("checkpoint").write_text("epoch 3")
"""


@pytest.fixture(scope="module")
def podbay():
    with running_podbay(PLAIN, PODBAY_HOST_STORAGE_POOL="first", PODBAY_LOG_FORMAT="json") as podbay:
        yield podbay


def admin(podbay, *arguments):
    result = podbay.podbay("admin", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def closes(socket, seconds=30):
    socket.settimeout(seconds)
    try:
        while socket.recv():
            pass
    except websocket.WebSocketTimeoutException:
        return False
    except (websocket.WebSocketException, ConnectionError):
        pass
    return True


def last_state(lines, seconds=30):
    """Of the session in an event stream, once that has closed."""
    give_up, state = time.monotonic() + seconds, None
    for line in lines:
        assert time.monotonic() < give_up, "the stream stays open"
        if line.startswith("data: "):
            state = json.loads(line.removeprefix("data: ")).get("state", state)
    return state


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@pytest.mark.parametrize("how", ["revoke", "suspend"])
def test_losing_access_closes_a_kernels_socket_and_an_event_stream(podbay, how):
    api = podbay.sign_up(f"to-{how}")
    workspace = api.create(machine_type="IPUx1")
    kernel = api.jupyter(workspace).kernel()
    assert kernel.run("print(6 * 7)").strip() == "42"
    session = api.session_in(workspace, "running")

    # With the agent frozen the sandbox lives on, so it is not its end that closes the connections.
    with (
        frozen(podbay.service("host")),
        api.http.stream("GET", f"/sessions/{session['id']}/events") as stream,
    ):
        lines = stream.raise_for_status().iter_lines()
        next(lines)  # the stream is under way
        if how == "revoke":
            api("DELETE", f"/tokens/{api('GET', '/tokens')['items'][0]['id']}")
        else:
            admin(podbay, "users", "suspend", "to-suspend")
        assert closes(kernel.socket)
        assert last_state(lines) in ("running", "stopping")
        assert kernel.jupyter.http.get("api/kernels").status_code == 401
        assert podbay.sandboxes()

    if how == "revoke":
        admin(podbay, "sessions", "stop", session["id"], "--reason", "left running")
    eventually(lambda: podbay.api.ipus_free() == 16, podbay.logs, seconds=90)


def test_leaving_a_project_closes_an_event_stream(podbay):
    viewer, project = podbay.sign_up("viewer"), podbay.api("POST", "/projects", {"name": "Team"})["id"]
    podbay.api("PUT", f"/projects/{project}/members/viewer", {"role": "viewer"})
    workspace = podbay.api.create(project=project, machine_type="CPU")
    session = podbay.api.session_in(workspace, "running")
    with viewer.http.stream("GET", f"/sessions/{session['id']}/events") as stream:
        lines = stream.raise_for_status().iter_lines()
        next(lines)
        podbay.api("DELETE", f"/projects/{project}/members/viewer")
        assert last_state(lines) in (None, "running")
    podbay.api.stop(workspace)


def checksums(folder):
    def of(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode & 0o777, path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()

    return {str(path.relative_to(folder)): of(path) for path in folder.rglob("*")}


@contextmanager
def joined(podbay, name):
    """A second agent, started by the very command that adding a host prints."""
    variable, _, *arguments = shlex.split(admin(podbay, "hosts", "add", name)["command"])
    own = {"PODBAY_HOST_DIR": str(podbay.root / name), "PODBAY_HOST_STORAGE_POOL": name}
    agent = subprocess.Popen(
        [*podbay.command, *arguments, "--ipus", "4", "--runtime", "process"],
        env={**podbay.variables, **own, **dict([variable.split("=", 1)])},
    )
    try:
        eventually(lambda: podbay.api("GET", f"/admin/hosts/{name}")["state"] == "ready", name, seconds=120)
        yield podbay.root / name / "storage"
    finally:
        podbay.api("POST", f"/admin/hosts/{name}/drain")
        eventually(lambda: not podbay.api("GET", f"/admin/hosts/{name}")["live_sessions"], name, seconds=90)
        agent.terminate()
        agent.wait(60)


def test_a_workspace_moves_to_another_agents_pool_unchanged(podbay):
    workspace = podbay.api.create("Travelling", machine_type="IPUx1")
    podbay.api.jupyter(workspace).run(FILL)
    podbay.api.stop(workspace)
    old = podbay.data / "host/storage" / workspace["id"]
    before = checksums(old)
    assert {"notebooks/data/深い/weights.bin", "notebooks/outside", "homes/1/checkpoint"} <= set(before)

    with joined(podbay, "second") as storage:
        assert admin(podbay, "workspaces", "move", "Travelling", "second")["state"] == "done"
        assert checksums(storage / workspace["id"]) == before
        assert not old.exists()
        assert not list(podbay.data.glob("control/transfers/*"))

        jupyter = podbay.api.start(workspace)
        assert podbay.api.session_in(workspace, "running")["host"] == "second"
        assert "epoch 3" in jupyter.run(
            "import pathlib; print((pathlib.Path.home() / 'checkpoint').read_text())"
        )

    logged = [json.loads(line) for line in (podbay.data / "logs/web.log").read_text().splitlines()]
    [done] = [line for line in logged if line["message"] == "workspace.move_done"]
    assert (done["workspace_id"], done["details"]["to_pool"]) == (workspace["id"], "second")
