"""The README's first steps, by somebody who is not root, with nothing cached but Docker's images."""

import os
import shutil
import subprocess

import pytest

from tests.agent.harness import CHECKOUT, ORDINARY_UID
from tests.agent.services import commit
from tests.support.installation import Installation
from tests.support.needs import need
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.filesystem import chown_tree, remove_tree

TRAIN = """
import poptorch, torch

class Model(torch.nn.Linear):
    def forward(self, x, y):
        return torch.nn.functional.mse_loss(super().forward(x), y)

model, x = Model(2, 1), torch.eye(2)
training = poptorch.trainingModel(model, optimizer=poptorch.optim.SGD(model.parameters(), lr=0.3))
losses = [float(training(x, torch.ones(2, 1) * 5)) for _ in range(30)]
torch.save(model.state_dict(), "model.pt")
print("learnt", losses[-1] < losses[0] / 100)
"""
PREDICT = "import torch; w = torch.load('model.pt'); print(round(float(w['weight'][0, 0] + w['bias'][0])))"


class FreshClone(Installation):
    def __init__(self):
        super().__init__("docker")
        subprocess.run(["git", "clone", "-q", "--no-hardlinks", CHECKOUT, self.root / "podbay"], check=True)
        commit(self.root / "model", {"train.py": TRAIN})
        chown_tree(self.root, (ORDINARY_UID, ORDINARY_UID))
        docker_group = os.stat(Engine().address.removeprefix("unix://")).st_gid
        self.user = {"user": ORDINARY_UID, "group": ORDINARY_UID, "extra_groups": [docker_group]}
        mirrors = (
            "PODBAY_DEBIAN_MIRROR",
            "PODBAY_CONDA_CHANNEL",
            "DOCKER_HOST",
            *operator_settings.CA_VARIABLES,
        )
        self.variables = {name: os.environ[name] for name in mirrors if name in os.environ}
        self.variables |= operator_settings.build_variables() | {"HOME": str(self.root), "PATH": os.defpath}
        self.data = self.root / ".local/share/podbay"

    def arguments(self):
        return ["prlimit", "--nofile=1024:", self.root / "podbay/scripts/up", "--port", str(self.port)]


@pytest.mark.full
@pytest.mark.timeout(2400)
def test_a_member_of_the_docker_group_trains_from_a_fresh_clone_and_keeps_their_files():
    need("root", os.geteuid() == 0, "it acts as another user")
    python = shutil.which("python3", path=os.defpath)
    has_venv = python and subprocess.run([python, "-c", "import ensurepip, tomllib"]).returncode == 0
    need("a Python 3.11 that everybody may run", has_venv, "install python3-venv")
    podbay = FreshClone()
    try:
        podbay.start()
        assert "Sandboxes  Docker containers" in podbay.output
        workspace = podbay.api.create(repository=str(podbay.root / "model"))
        assert podbay.api.jupyter(workspace).run("%run train.py").endswith("learnt True")
        [host] = podbay.api("GET", "/admin/hosts")["items"]
        assert (host["isolation"], host["notices"]) == ("docker", [])
        podbay.api.stop(workspace)
        assert podbay.stop() == 0

        podbay.start()
        assert podbay.api.start(workspace).run(PREDICT) == "5"
        assert {path.lstat().st_uid for path in podbay.data.glob("host/storage/**/*")} == {ORDINARY_UID}
    finally:
        if podbay.process and podbay.process.poll() is None:
            podbay.stop()
        print(podbay.logs())
        remove_tree(podbay.root)
