"""The main path through the API, on a real `podbay up` in every mode."""

import json
from datetime import datetime
from pathlib import Path

import httpx
import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import MODES
from tests.agent.services import commit, wheel
from tests.support.installation import running_podbay

TRAIN = """
import poptorch, torch
class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def forward(self, x, y):
        return torch.nn.functional.mse_loss(self.layer(x), y)
line = Line()
model = poptorch.trainingModel(line, optimizer=poptorch.optim.SGD(line.parameters(), lr=0.3))
x = torch.linspace(-1, 1, 8).reshape(8, 1)
for _ in range(100):
    model(x, 3 * x)
print(round(line.layer.weight.item(), 2))
"""


@pytest.fixture(
    scope="module",
    params=[mode if mode == "docker" else pytest.param(mode, marks=pytest.mark.full) for mode in MODES],
)
def podbay(request):
    with running_podbay(request.param) as podbay:
        yield podbay


@pytest.fixture
def api(podbay):
    yield podbay.api
    podbay.api.clear()
    eventually(lambda: podbay.api.ipus_free() == 16, "all IPUs to be free")


@pytest.fixture
def repository(podbay, request):
    folder = podbay.root / request.node.originalname
    files = {
        "README.md": "hello",
        "tool-1.0-py3-none-any.whl": wheel("tool"),
        "later-1.0-py3-none-any.whl": wheel("later"),
    }
    commit(folder, files | {"requirements.txt": "./tool-1.0-py3-none-any.whl\n"})
    return folder


def test_from_a_repository_to_a_trained_model_and_back_after_a_stop(api, repository):
    workspace = api.create("实验 🚀 my test/2", repository=str(repository))
    jupyter = api.jupyter(workspace)
    assert api.ipus_free() == 12
    assert jupyter.read("README.md") == "hello"
    assert jupyter.run(TRAIN) == "3.0"
    terminal = jupyter.terminal()
    assert "has 4 reconfigurable IPUs" in terminal.run("gc-monitor")
    assert terminal.run("tool") == "tool"
    terminal.run("pip install --no-index ./later-1.0-py3-none-any.whl; echo kept > ~/note")
    jupyter.write("work.txt", "mine")
    theme = "lab/api/settings/@jupyterlab/apputils-extension:themes"
    jupyter.http.put(theme, json={"raw": '{"theme": "JupyterLab Dark"}'}).raise_for_status()

    assert api.stop(workspace)["end_reason"] == "user"
    assert api.ipus_free() == 16
    eventually(lambda: jupyter.http.get("api/status").status_code == 410, "the old address to say so")

    jupyter = api.start(workspace, machine_type="IPUx1")
    assert jupyter.read("work.txt") == "mine"
    assert jupyter.terminal().run("later; cat ~/note; echo $NUM_AVAILABLE_IPU") == "later\nkept\n1"
    assert "Dark" in jupyter.http.get(theme).json()["raw"]


def test_a_time_limit_ends_the_session_and_the_next_in_the_queue_starts(podbay, api):
    first = api.create(machine_type="IPUx16", time_limit_seconds=20)
    api.jupyter(first).write("work.txt", "mine")
    second = api.create(machine_type="IPUx1")
    assert (second["session"]["state"], second["session"]["queue_position"]) == ("queued", 1)

    ended = api.session_in(first, "stopped")
    assert ended["end_reason"] == "time_limit"
    ready, deadline, end = (
        datetime.fromisoformat(ended[name]) for name in ("ready_at", "deadline", "ended_at")
    )
    assert (deadline - ready).total_seconds() == pytest.approx(20, abs=0.01)
    assert end >= deadline
    api.session_in(second, "running")
    assert len(podbay.sandboxes()) == 1
    assert api.start(first, machine_type="CPU").read("work.txt") == "mine"


def test_an_unknown_ref_names_the_cause_and_holds_no_ipu(api, repository):
    failed = api.session_in(api.create(repository=str(repository), ref="master"), "failed")
    assert failed["end_reason"] == "setup_failed"
    assert "master" in failed["message"]
    assert "trunk" in failed["message"]
    assert api.ipus_free() == 16


def test_a_failed_pip_is_a_warning_and_the_events_tell_the_story(api):
    workspace = api.create(pip_packages=["./missing-1.0-py3-none-any.whl"], machine_type="CPU")
    session_id, states, log = workspace["session"]["id"], [], ""
    with api.http.stream("GET", f"/sessions/{session_id}/events") as stream:
        for data in (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")):
            log += data.get("text", "")
            if "state" in data and data["state"] not in states:
                states.append(data["state"])
                if data["state"] == "running":
                    assert "pip" in " ".join(api("GET", f"/workspaces/{workspace['id']}")["warnings"])
                    jupyter = api.jupyter(workspace)
                    as_jupyter_sends_it = {"Authorization": f"token {api.token}"}
                    assert httpx.get(f"{jupyter.url}api/kernels", headers=as_jupyter_sends_it).json() == []
                    api("POST", f"/workspaces/{workspace['id']}/stop")
    assert states[:2] == ["starting", "running"]
    assert states[-1] == "stopped"
    assert "missing-1.0" in log
    assert log == api("GET", f"/sessions/{session_id}/logs")


def test_the_timetable_runs_and_keeps_no_file(podbay):
    eventually(lambda: podbay.recorded("swept_at"), "the first sweep")
    assert not list(Path(podbay.service("web").cwd()).glob("celerybeat*"))
