"""Finds out whether the cluster enforces network policies. Kubernetes accepts them either way."""

import secrets
import socket
import time
from contextlib import suppress

from lightkube.resources.core_v1 import Pod

from workspaces.agent.errors import HostError
from workspaces.agent.runtimes.kubernetes import manifests, network, pod_status
from workspaces.agent.runtimes.kubernetes.cluster import Cluster, place_of
from workspaces.protocol.kubernetes import RESERVED_PREFIX

REPEAT_SECONDS = 3600
PROBE_SECONDS = 120
CONNECT_SECONDS = 2
GOT_OUT = 3
NOT_ENFORCED = (
    "The cluster does not enforce network policies, so sessions can reach each other, Podbay's services and "
    "the cluster's network. Install a network plug-in that does, such as Calico or Cilium."
)
# It must reach its agent, must not reach the decoy beside that, and then listens. A policy may lag its pod.
_PROGRAM = f"""
import socket, sys, time
address, allowed, decoy = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
def reaches(port):
    try:
        socket.create_connection((address, port), {CONNECT_SECONDS}).close()
    except OSError:
        return False
    return True
def soon(condition, tries):
    return any(condition() or time.sleep(1) for _ in range(tries))
if not soon(lambda: reaches(allowed), 20):
    sys.exit("it cannot reach its agent")
if not soon(lambda: not reaches(decoy), 4):
    sys.exit({GOT_OUT})
with socket.create_server(("", {network.JUPYTER_PORT})):
    time.sleep({PROBE_SECONDS})
"""


class IsolationProbe:
    """Runs a pod under the sandboxes' policy, and tries a forbidden connection out of it and one into it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._found: list[str] = []
        self._next_due = 0.0

    def notices(self) -> list[str]:
        """Give nothing if sandboxes are known to be kept apart, and else a notice for the operator."""
        if time.monotonic() >= self._next_due:
            try:
                self._found = [] if self._is_enforced() else [NOT_ENFORCED]
                self._next_due = time.monotonic() + REPEAT_SECONDS
            except (HostError, OSError) as error:
                self._found = [f"It is not known whether sessions are kept apart on the network. {error}"]
        return self._found

    def _is_enforced(self) -> bool:
        cluster, config = self._cluster, self._cluster.config
        ports = [str(config.link_port), str(config.link_port + 1)]
        command = ["python3", "-c", _PROGRAM, cluster.host_config.host_address, *ports]
        main = manifests.container("probe", config.service_image, command, cores=1, memory_bytes=2**27)
        main["readinessProbe"] = {"tcpSocket": {"port": network.JUPYTER_PORT}, "periodSeconds": 1}
        name = f"{RESERVED_PREFIX}probe-{secrets.token_hex(4)}"
        manifest = manifests.pod(cluster.host_config, name, "probe", main)
        with socket.create_server(("0.0.0.0", config.link_port + 1)):
            created = cluster.create_pod(cluster.namespace_of(None), manifest)
            try:
                return self._judge(created)
            finally:
                cluster.delete_pod(created, 1)

    def _judge(self, created: Pod) -> bool:
        limit = time.monotonic() + PROBE_SECONDS
        while time.monotonic() < limit and (pod := self._cluster.pod(*place_of(created))):
            if ended := pod_status.termination(pod):
                if ended.exitCode == GOT_OUT:
                    return False
                raise HostError(f"The pod that was to find out failed: {(ended.message or '').strip()}.")
            if reason := pod_status.why_stuck(self._cluster, pod):
                raise HostError(f"The pod that was to find out {reason}.")
            if pod.status and pod_status.is_ready(pod):
                with suppress(OSError):
                    socket.create_connection(
                        (pod.status.podIP, network.JUPYTER_PORT), CONNECT_SECONDS
                    ).close()
                    return False
                return True
            time.sleep(0.5)
        raise HostError("The pod that was to find out did not answer in time.")
