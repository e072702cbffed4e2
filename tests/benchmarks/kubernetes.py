"""A session's first cell on the local cluster, against a bare pod that runs the same Jupyter."""

import ctypes
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median
from types import SimpleNamespace

import httpx
from lightkube import Client, KubeConfig
from lightkube.resources.core_v1 import Pod

from deploy.cluster.nodes import NODES, docker
from tests.agent.control_plane import eventually
from tests.agent.jupyter import Jupyter
from tests.benchmarks.machine import in_turn, timed, wait_until_quiet
from tests.benchmarks.peer.install import KERNEL
from tests.benchmarks.podbay_up import Podbay
from tests.benchmarks.report import Row
from tests.support.cluster import running_cluster
from tests.support.installation import SessionJupyter

CLONE_NEWNET = 0x40000000
MOST_SECONDS_LATER = 2
TOKEN = "a-token-for-the-bare-pod"
# The toolkit's own kernel would run on the toolkit's Python.
WITH_KERNEL = (
    'mkdir -p /tmp/kernels/python3 && echo "$KERNEL" > /tmp/kernels/python3/kernel.json && exec "$@"'
)
JUPYTER = [
    *("sh", "-c", WITH_KERNEL, "sh"),
    *("/opt/podbay/toolkit/bin/python", "-m", "jupyter_server", "--ip=0.0.0.0", "--port=8888"),
    *(f"--IdentityProvider.token={TOKEN}", "--ServerApp.base_url=/s/bare/"),
]


def first_cell(jupyter):
    assert jupyter.kernel().run("print(6 * 7)") == "42"


class BarePod:
    """It is asked from inside a node, so that no Service and no proxy delays it."""

    def __init__(self, cluster):
        self.client = Client(KubeConfig.from_file(cluster.admin_kubeconfig), trust_env=False)
        self.image = cluster.values["images"]["sandboxes"]["pytorch"]
        pid = docker("inspect", "--format={{.State.Pid}}", cluster.container(NODES[0])).strip()
        self.inside = ThreadPoolExecutor(1, initializer=self._enter_network, initargs=[pid])

    def _enter_network(self, pid):
        with open(f"/proc/{pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0

    def start(self):
        variables = {"HOME": "/tmp", "JUPYTER_PATH": "/tmp", "KERNEL": json.dumps(KERNEL)}
        main = {
            "name": "main",
            "image": self.image,
            "command": JUPYTER,
            "env": [{"name": name, "value": value} for name, value in variables.items()],
        }
        spec = {
            "containers": [main],
            "securityContext": {"runAsUser": 61000},
            "terminationGracePeriodSeconds": 1,
        }
        self.client.create(Pod.from_dict({"metadata": {"name": "bare"}, "spec": spec}))
        address = eventually(lambda: self.client.get(Pod, "bare").status.podIP, "its address")
        endpoint = SimpleNamespace(address=address, port=8888, sandbox="bare", token=TOKEN, certificate="")
        self.inside.submit(self._use, Jupyter(endpoint)).result()

    def _use(self, jupyter):
        def answers():
            with suppress(httpx.TransportError):
                return jupyter.http.get("api").is_success

        eventually(answers, "Jupyter")
        first_cell(jupyter)

    def stop(self):
        self.client.delete(Pod, "bare")
        eventually(lambda: not list(self.client.list(Pod)), "the pod to go")


class Session:
    _follow = Podbay._follow

    def __init__(self, cluster, *, in_new_project):
        self.api, self.in_new_project = cluster.api, in_new_project

    def prepare(self):
        name = f"Benchmark {time.time_ns()}"
        self.project = self.api("POST", "/projects", {"name": name})["id"] if self.in_new_project else "lab"

    def start(self):
        self.workspace = SimpleNamespace(record=self.api.create(project=self.project, machine_type="IPUx1"))
        first_cell(SessionJupyter(self._follow(self.workspace, "running")["url"], self.api.token))

    def stop(self):
        self.api.stop(self.workspace.record)


def measure(runs):
    with running_cluster() as cluster:
        bare, usual, first = (
            BarePod(cluster),
            *(Session(cluster, in_new_project=each) for each in (False, True)),
        )
        seconds = {bare: [], usual: [], first: []}
        for run in range(runs + 1):
            for side in in_turn(list(seconds), run):
                if side is not bare:
                    side.prepare()
                wait_until_quiet()
                seconds[side].append(timed(side.start))
                side.stop()
        cluster.clear()
    peers = seconds[bare][1:]
    most = (median(peers) + MOST_SECONDS_LATER) / median(peers)
    return [
        Row("First cell, in a project that is in use", "s", seconds[usual][1:], peers, at_most=most),
        Row("First cell, in a new project", "s", seconds[first][1:], peers, at_most=most),
    ]
