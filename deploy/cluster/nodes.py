"""The cluster itself: a container for each node, on a network and with a volume of their own."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from deploy import images, stand_ins
from deploy.cluster.credentials import Authority
from workspaces.agent.images.environments import conda_environment
from workspaces.errors import ExplainedError
from workspaces.paths import cache_dir

HERE = Path(__file__).parent
NODES = ("node-1", "node-2")
RESEARCHER, NAMESPACE = "researcher", "lab"
STORAGE_CLASS = "shared"
VOLUMES = 200  # there is no provisioner, so this many claims can be made
NODE_PORTS = (30000, 30001, 30002, 30003)  # published on loopback, from the cluster's first port up
API_PORT = 6443  # published on the port after those
_CAPABILITIES = ("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "SYSLOG", "IPC_LOCK")


class ClusterError(ExplainedError):
    """A cause and its remedy."""


class Cluster:
    """Everything of it is named `name`, or has that as a label."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = cache_dir() / "clusters" / name
        self.admin_kubeconfig = self.folder / "admin.kubeconfig"
        self.researcher_kubeconfig = self.folder / "researcher.kubeconfig"
        self._label = f"podbay.cluster={name}"

    @cached_property
    def programs(self) -> Path:
        """The folder whose bin/ has Kubernetes and Helm."""
        return conda_environment(HERE / "programs", say)

    def require_absent(self) -> None:
        if self.folder.exists():
            raise ClusterError("There is a cluster already. Remove it first, with scripts/cluster down.")

    def start(self, port: int, base: str, loaded: Sequence[str]) -> None:
        """Start the nodes, whose image is built on `base`, with the images `loaded` on each."""
        self.require_absent()
        node = images.build(f"{stand_ins.PREFIX}/node", HERE / "node/Dockerfile", HERE / "node", base)
        pause = images.build(
            f"{stand_ins.PREFIX}/pause:1", HERE / "node/pause.Dockerfile", HERE / "node", node
        )
        self.folder.mkdir(mode=0o700, parents=True)
        self._write_credentials(f"https://127.0.0.1:{port + len(NODE_PORTS)}")
        docker("network", "create", self.name)
        docker("volume", "create", self.name)
        say("Loading the images")
        self._load_images(node, [pause, *loaded])
        say("Starting the nodes")
        ports = [f"--publish=127.0.0.1:{port + n}:{each}" for n, each in enumerate((*NODE_PORTS, API_PORT))]
        for name in NODES:
            self._run_node(name, node, ports if name == NODES[0] else [])
        wait_until(
            self.nodes_are_ready, f"The nodes did not come up. See docker logs {self.container(NODES[0])}."
        )
        self._add_volumes()

    def remove(self) -> None:
        """Remove whatever there is of it. The images that were built stay."""
        if containers := docker("ps", "--all", "--quiet", f"--filter=label={self._label}").split():
            docker("rm", "--force", "--volumes", *containers)
        for kind in ("network", "volume"):
            if self.name in docker(kind, "ls", "--format={{.Name}}").split():
                docker(kind, "rm", self.name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def container(self, node: str) -> str:
        return f"{self.name}-{node}"

    def kubectl(self, *arguments: str, given: str = "") -> str:
        """Run kubectl as the cluster's administrator, and return what it prints."""
        return _output(self.kubectl_command(self.admin_kubeconfig, *arguments), given)

    def kubectl_command(self, kubeconfig: Path, *arguments: str) -> list[str]:
        options = (f"--kubeconfig={kubeconfig}", f"--cache-dir={self.folder / 'cache'}")
        return [str(self.programs / "bin/kubectl"), *options, *arguments]

    def apply(self, *objects: dict[str, Any]) -> None:
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--server-side", "--filename=-", given=json.dumps(listed))

    def helm(self, *arguments: str, given: str = "") -> str:
        """Run Helm as the cluster's administrator, and return what it prints."""
        return _output(self.helm_command(*arguments), given)

    def helm_command(self, *arguments: str) -> list[str]:
        helm = (str(self.programs / "bin/helm"), f"--kubeconfig={self.admin_kubeconfig}")
        return ["env", f"KUBECACHEDIR={self.folder / 'cache'}", *helm, *arguments]

    def _write_credentials(self, published_server: str) -> None:
        (keys := self.folder / "keys").mkdir()
        authority, server = Authority(keys), f"https://{NODES[0]}:{API_PORT}"
        authority.issue("api", "CN=api", [NODES[0], "kubernetes.default.svc"], ["127.0.0.1", "10.96.0.1"])
        authority.issue("accounts", "CN=accounts")
        authority.issue("admin", "CN=admin,O=system:masters")
        authority.issue(RESEARCHER, f"CN={RESEARCHER}")
        for node in NODES:
            authority.issue(node, f"CN=system:node:{node},O=system:nodes")
        for user in ("admin", *NODES):
            authority.write_kubeconfig(keys / f"{user}.conf", user, server)
        authority.write_kubeconfig(self.admin_kubeconfig, "admin", published_server)
        authority.write_kubeconfig(self.researcher_kubeconfig, RESEARCHER, published_server, NAMESPACE)

    def _load_images(self, node_image: str, tags: Sequence[str]) -> None:
        with subprocess.Popen(["docker", "save", *tags], stdout=subprocess.PIPE) as saving:
            options = [*self._options(), "--rm", "--interactive", "--network=none"]
            command = ["docker", "run", *options, node_image, "import-images", *NODES]
            subprocess.run(command, stdin=saving.stdout, check=True)

    def _run_node(self, name: str, image: str, ports: list[str]) -> None:
        docker(
            *("run", "--detach", "--init", *self._options(), *ports),
            *(f"--name={self.container(name)}", f"--hostname={name}"),
            *(f"--network={self.name}", f"--network-alias={name}"),
            *("--cgroupns=private", "--device=/dev/kmsg:/dev/kmsg:r"),
            f"--volume={self.programs}:/opt/kubernetes:ro",
            f"--volume={self.folder / 'keys'}:/etc/cluster:ro",
            *(image, "run-node", *(each.removeprefix("node-") for each in NODES)),
        )

    def _options(self) -> list[str]:
        return [
            *(f"--label={self._label}", f"--volume={self.name}:/cluster", "--tmpfs=/run:exec"),
            *("--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined"),
            *(f"--cap-add={each}" for each in _CAPABILITIES),
        ]

    def nodes_are_ready(self) -> bool:
        for container in map(self.container, NODES):
            if docker("inspect", "--format={{.State.Running}}", container).strip() != "true":
                raise ExplainedError(f"A node has ended. See docker logs {container}, then run down.")
        self.kubectl("wait", "--for=condition=Ready", "--timeout=1s", "node", *NODES)
        return bool(self.kubectl("get", "serviceaccount", "default"))

    def _add_volumes(self) -> None:
        """Offer folders that both nodes see, as a network disk would."""
        names = [f"{STORAGE_CLASS}-{number}" for number in range(VOLUMES)]
        folders = [f"/cluster/volumes/{name}" for name in names]
        docker("exec", self.container(NODES[0]), "mkdir", "--parents", "--mode=777", *folders)
        storage_class = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {
                "name": STORAGE_CLASS,
                "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
            },
            "provisioner": "kubernetes.io/no-provisioner",
        }
        spec = {
            "storageClassName": STORAGE_CLASS,
            "capacity": {"storage": "1Ti"},
            "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
        }
        volumes = (
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": name},
                "spec": {**spec, "hostPath": {"path": folder}},
            }
            for name, folder in zip(names, folders, strict=True)
        )
        self.apply(storage_class, *volumes)


def wait_until(condition: Callable[[], bool], failure: str, seconds: float = 600) -> None:
    """Wait until a condition holds. Until the time is up, a command of its that fails means not yet."""
    limit, last_error = time.monotonic() + seconds, ""
    while time.monotonic() < limit:
        try:
            if condition():
                return
        except ClusterError as error:
            last_error = str(error)
        time.sleep(1)
    raise ClusterError(f"{failure} {last_error}".strip())


def docker(*arguments: str) -> str:
    return _output(["docker", *arguments], "")


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _output(command: Sequence[str], given: str) -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    if done.returncode:
        raise ClusterError(done.stderr.strip() or done.stdout.strip())
    return done.stdout
