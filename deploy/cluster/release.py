"""Podbay on the local cluster: its images, its values, and a namespace for a researcher."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from deploy import images, stand_ins
from deploy.cluster.nodes import NAMESPACE, NODE_PORTS, NODES, RESEARCHER, Cluster, say, wait_until
from workspaces.agent.config import HostConfig
from workspaces.agent.images.debian_mirror import own_debian_mirror
from workspaces.agent.network import operator_settings
from workspaces.protocol import kubernetes as labels

CHART = images.CHECKOUT / "deploy/helm/podbay"
RELEASE = "podbay"  # and its namespace
HOST = "pod16"


@dataclass(frozen=True)
class LocalImages:
    stand_ins: stand_ins.StandIns
    service: str
    sandboxes: dict[str, str]

    @property
    def on_nodes(self) -> list[str]:
        return [self.stand_ins.services, self.service, *self.sandboxes.values()]


def build_images(names: list[str]) -> LocalImages:
    """Build all that the chart needs, with no registry."""
    with ThreadPoolExecutor(1) as pool:
        sandboxes = pool.map(lambda name: images.sandbox_image(f"{stand_ins.PREFIX}/{name}", name), names)
        bases = stand_ins.build()
        service = images.service_image(f"{stand_ins.PREFIX}/service", bases.python)
        return LocalImages(bases, service, dict(zip(names, sandboxes, strict=True)))


def values(built: LocalImages, port: int) -> dict[str, Any]:
    """Give the chart's values for a cluster whose node ports are published from `port` up."""
    mirror = HostConfig().debian_mirror or own_debian_mirror()
    return {
        "images": {"service": built.service, "sandboxes": built.sandboxes},
        "consoleUrl": f"http://127.0.0.1:{port}",
        "gatewayUrl": f"http://127.0.0.1:{port + 1}",
        "jumpHost": f"127.0.0.1:{port + 2}",
        "grpcAddress": f"127.0.0.1:{port + 3}",
        "service": {
            name: {"type": "NodePort", "nodePort": node_port}
            for name, node_port in zip(("web", "gateway", "ssh", "grpc"), NODE_PORTS, strict=True)
        },
        "postgresql": {"image": built.stand_ins.services},
        "redis": {"image": built.stand_ins.services},
        "nodeSelector": {"kubernetes.io/hostname": NODES[0]},
        "hosts": {"pod16": {"ipus": 16}},
        "pendingSeconds": 20,
        "settings": {"PODBAY_ALLOWED_IMAGES": "*"},
        "hostSettings": {**operator_settings.sandbox_variables(shared=()), "PODBAY_DEBIAN_MIRROR": mirror},
    }


def install(cluster: Cluster, given: dict[str, Any]) -> None:
    """Install or upgrade the release, and return once a job can run."""
    say("Installing the chart")
    options = (f"--namespace={RELEASE}", "--create-namespace", "--values=-", "--wait", "--timeout=15m")
    cluster.helm("upgrade", "--install", RELEASE, str(CHART), *options, given=json.dumps(given))
    cluster.apply(*_researchers_namespace())
    wait_until(
        lambda: _takes_jobs(cluster), "Podbay did not become ready. Try scripts/cluster admin get pods -A."
    )


def in_web(cluster: Cluster, *command: str) -> str:
    """Run a command beside the web server, and return what it prints."""
    return cluster.kubectl(f"--namespace={RELEASE}", "exec", f"deploy/{RELEASE}-web", "--", *command)


def _takes_jobs(cluster: Cluster) -> bool:
    namespace = json.loads(cluster.kubectl("get", "namespace", NAMESPACE, "--output=json"))
    in_web(cluster, "curl", "--fail", "--silent", "--noproxy", "*", "http://localhost:8000/readyz")
    return labels.PROJECT in namespace["metadata"]["labels"]


def _researchers_namespace() -> list[dict[str, Any]]:
    own_labels = {labels.RELEASE: RELEASE, "pod-security.kubernetes.io/enforce": "restricted"}
    group = "rbac.authorization.k8s.io"
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": own_labels}},
        {
            "apiVersion": f"{group}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": RESEARCHER, "namespace": NAMESPACE},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": f"{RELEASE}-researcher"},
            "subjects": [{"apiGroup": group, "kind": "User", "name": RESEARCHER}],
        },
    ]
