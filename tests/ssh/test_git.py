"""SSH out of a Docker sandbox, to servers of the test's own."""

import socket
from ipaddress import ip_network

import pytest

from tests.agent.harness import engine, require
from tests.agent.services import git
from tests.ssh.git_server import GitServer
from tests.support.installation import running_podbay

TRAIN = """
import sys, poptorch, torch

class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(28 * 28, 10))

    def forward(self, images, labels):
        scores = self.layers(images)
        return scores, torch.nn.functional.cross_entropy(scores, labels)

torch.manual_seed(0)
labels = torch.arange(640) % 10
images = torch.randn(10, 1, 28, 28)[labels] + torch.randn(640, 1, 28, 28)  # in place of MNIST's
options, model = poptorch.Options(), Classifier()
step = poptorch.trainingModel(model, options, poptorch.optim.SGD(model.parameters(), lr=0.05))
for batch in poptorch.DataLoader(options, torch.utils.data.TensorDataset(images, labels), batch_size=16):
    scores, loss = step(*batch)
print("accuracy", (scores.argmax(1) == batch[1]).float().mean().item(), flush=True)
sys.stdin.readline()
"""
GUIDE = """
source /opt/gc/poplar/poplar_sdk-*/poplar-*/enable.sh
source /opt/gc/poplar/poplar_sdk-*/popart-*/enable.sh
python3 -m venv /localdata/$USER/poptorch_env
source /localdata/$USER/poptorch_env/bin/activate
pip3 install /opt/gc/poplar/poplar_sdk-*/poptorch-*.whl
cd /localdata/$USER
git clone {address}
cd tutorials
python3 mnist.py
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    require("docker")
    [bridge] = engine().inspect_network("bridge")["IPAM"]["Config"]
    server = GitServer(
        tmp_path_factory.mktemp("git"), bridge.get("Gateway") or str(ip_network(bridge["Subnet"])[1])
    )
    yield server
    server.close()


@pytest.fixture(scope="module")
def running(server):
    with running_podbay("docker", PODBAY_SANDBOX_ALLOW=server.server) as podbay:
        yield podbay


@pytest.fixture
def podbay(running):
    yield running
    running.api.clear()
    running.api("DELETE", "/me/git-key")


def why_it_fails(api, workspace):
    api("POST", f"/workspaces/{workspace['id']}/start", {})
    return api.session_in(workspace, "failed")["message"]


def push_from(laptop, host):
    laptop.run("ssh", host, "cd /notebooks && echo 2 > a.py && git commit -qam Pushed && git push -q")


def test_a_private_repository_clones_and_pushes_with_ones_own_key(podbay, server, laptop_of):
    api, address = podbay.api, server.add("own", {"a.py": "1"})
    key = api("PUT", "/me/git-key")["public_key"]
    workspace = api.create("Own", repository=address, start=False)
    assert workspace["repository"] == address
    assert why_it_fails(api, workspace).endswith(f"The server now shows: {server.known_hosts}")

    laptop = laptop_of(api)
    assert (
        laptop.client("git-key", "make", "--known-hosts", "-", input=server.known_hosts).stdout == key + "\n"
    )
    server.allow(key, "own")
    push_from(laptop, "own.podbay")
    assert git(server.root / "own", "log", "-1", "--format=%s") == "Pushed"


@pytest.mark.full
def test_a_wrong_host_key_and_an_unknown_key_are_each_named(podbay, server):
    api, address = podbay.api, server.add("refused", {"a.py": "1"})
    key = api("PUT", "/me/git-key", {"known_hosts": server.known_hosts})["public_key"]
    workspace = api.create(repository=address, start=False)
    assert "takes none of this session's keys" in why_it_fails(api, workspace)
    server.allow(key, "refused")
    api("PUT", "/me/git-key", {"known_hosts": f"{server.known_hosts.split()[0]} {key}"})
    assert "may be an impostor" in why_it_fails(api, workspace)


@pytest.mark.full
def test_a_deploy_key_serves_even_where_ones_own_is_known_for_something_else(podbay, server, laptop_of):
    api, part = podbay.api, server.add("part", {"b.py": "1"})
    address = server.add("shared", {"a.py": "1", ".gitmodules": f'[submodule "p"]\npath = p\nurl = {part}\n'})
    work, commit = server.root / "work/shared", git(server.root / "part", "rev-parse", "HEAD")
    git(work, "update-index", "--add", "--cacheinfo", f"160000,{commit},p")
    git(work, "commit", "-m", "Add a submodule")
    git(work, "push", server.root / "shared", "trunk")
    project = api("POST", "/projects", {"name": "Team"})["id"]
    deploy = api("PUT", f"/projects/{project}/deploy-key", {"known_hosts": server.known_hosts})
    server.allow(deploy["public_key"], "shared", "part")
    server.allow(api("PUT", "/me/git-key")["public_key"], "another")

    api.create("Shared", repository=address, project=project)
    push_from(laptop := laptop_of(api), "shared.podbay")
    assert git(server.root / "shared", "log", "-1", "--format=%s") == "Pushed"
    assert laptop.run("ssh", "shared.podbay", "cat /notebooks/p/b.py") == "1"


@pytest.mark.full
def test_a_forward_reaches_only_what_the_sandbox_may(podbay, server, laptop):
    podbay.api.create("Work", machine_type="CPU")
    allowed = laptop.start("-W", server.server, "work.podbay")
    assert allowed.stdout.readline().startswith("SSH-2.0-AsyncSSH")
    with socket.create_server((server.server.partition(":")[0], 0)) as other:
        assert (
            laptop.attempt("ssh", "-W", "{}:{}".format(*other.getsockname()), "work.podbay").returncode == 255
        )


@pytest.mark.full
def test_a_cluster_guide_runs_as_typed(podbay, server, laptop_of):
    laptop, address = laptop_of(podbay.api), server.add("tutorials", {"mnist.py": TRAIN})
    key = podbay.api("PUT", "/me/git-key", {"known_hosts": server.known_hosts})["public_key"]
    server.allow(key, "tutorials")
    podbay.api.create("Guide", start=False)
    terminal = laptop.terminal("guide.podbay")
    for line in GUIDE.format(address=address).strip().splitlines():
        terminal.expect(r"\$ $")
        terminal.type(f"{line} || echo FAIL''ED\n")
    assert "FAILED" not in terminal.everything
    assert float(terminal.expect(r"accuracy ([\d.]+)\r")[1]) > 0.9
    assert "python3" in laptop.run("ssh", "guide.podbay", "gc-monitor")
