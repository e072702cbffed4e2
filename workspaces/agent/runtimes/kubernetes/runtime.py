"""Sandboxes as pods."""

import math
import time
from dataclasses import replace

from lightkube.resources.core_v1 import Pod
from lightkube.resources.networking_v1 import NetworkPolicy
from lightkube.types import PatchType
from lightkube.utils.quantity import parse_quantity

from workspaces.agent.errors import HostError, RuntimeUnavailable, SetupError
from workspaces.agent.host_folder import HostIdentity
from workspaces.agent.runtimes import mounts
from workspaces.agent.runtimes.base import (
    PROCESS_LIMIT,
    Observation,
    Runtime,
    RuntimeTraits,
    Sandbox,
    SandboxState,
)
from workspaces.agent.runtimes.capacity import Capacity, memory_for_sandboxes
from workspaces.agent.runtimes.kubernetes import linked_pods, network, pod_status, sandbox_pod
from workspaces.agent.runtimes.kubernetes.channel import LinkedChannel
from workspaces.agent.runtimes.kubernetes.cluster import (
    NOT_FOUND,
    Cluster,
    Refused,
    ignoring,
    place_of,
)
from workspaces.agent.runtimes.kubernetes.isolation_probe import IsolationProbe
from workspaces.agent.runtimes.kubernetes.links import LinkServer
from workspaces.agent.runtimes.kubernetes.volumes import ClaimVolumeStore
from workspaces.protocol import JobPod
from workspaces.protocol import kubernetes as labels
from workspaces.protocol.sandbox import SandboxPaths

POLL_SECONDS = 0.1
TRUST_SECONDS = 5  # for which a pod that is linked is taken to run, without asking
REMOVAL_SECONDS = 15  # beyond the grace
SURELY_ENDED_SECONDS = 60  # after its deadline


class KubernetesRuntime(Runtime):
    """Runs each sandbox as a pod, in its project's namespace."""

    def __init__(
        self, cluster: Cluster, links: LinkServer, channel: LinkedChannel, volumes: ClaimVolumeStore
    ) -> None:
        self._cluster = cluster
        self._links = links
        self._channel = channel
        self._volumes = volumes
        self._probe = IsolationProbe(cluster)
        self._places: dict[str, tuple[str, str]] = {}
        self._last_seen: dict[str, tuple[float, Observation]] = {}
        self.traits = RuntimeTraits(
            isolation="kubernetes",
            capacity=_capacity(cluster),
            listen_address="0.0.0.0",
            listen_port=network.JUPYTER_PORT,
            maps_ports=True,
            has_cgroup=True,
            has_networks=True,
        )

    def paths(self, sandbox: Sandbox) -> SandboxPaths:
        datasets = sandbox_pod.DATASETS if self._cluster.config.datasets and sandbox.volumes else None
        return replace(mounts.mounted_paths(sandbox), datasets=datasets, precompiled=None)

    def start(self, sandbox: Sandbox, variables: dict[str, str]) -> None:
        try:
            pod = self._find(sandbox.id) or self._create(sandbox, variables)
            if sandbox.team == sandbox.id:
                policy = network.team_policy(sandbox.team, linked_pods.as_owner(pod))
                self._cluster.create(NetworkPolicy, place_of(pod)[0], policy)
        except Refused as refusal:  # by a quota or a rule of the namespace, or for what a job has added
            raise SetupError(f"{refusal} Change what it names, or tell the operator.") from refusal

    def observe(self, sandbox_id: str) -> Observation:
        seen_at, last = self._last_seen.get(sandbox_id, (0.0, None))
        is_linked = self._channel.is_linked(sandbox_id)
        if last and last.address and is_linked and time.monotonic() < seen_at + TRUST_SECONDS:
            return last
        try:
            observation = self._describe(self._find(sandbox_id))
        except (Refused, RuntimeUnavailable) as error:
            if last and last.address and is_linked:
                return last
            raise RuntimeUnavailable(str(error)) from error
        self._last_seen[sandbox_id] = time.monotonic(), observation
        return observation

    def stop(self, sandbox_id: str, grace_seconds: float) -> None:
        self._last_seen.pop(sandbox_id, None)
        try:
            self._remove(sandbox_id, grace_seconds)
        except Refused as refusal:
            raise RuntimeUnavailable(str(refusal)) from refusal
        self._places.pop(sandbox_id, None)

    def sandbox_ids(self, identity: HostIdentity) -> set[str]:
        return {id for pod in self._pods_of(identity) if (id := _sandbox_id(pod))}

    def maintain(self, identity: HostIdentity, protected_urls: list[str]) -> list[str]:
        self._links.listen()
        self._volumes.dismiss_idle_keepers()
        notices = self._probe.notices()
        self.isolates_network = not notices
        lost = {
            pod.spec.nodeName
            for pod in self._pods_of(identity)
            if pod.spec and pod_status.is_cut_off(self._cluster, pod)
        }
        return notices + [
            f"The node {name} does not answer, so its sessions keep their IPUs until their deadlines. "
            f"If it is switched off, free them with: kubectl delete node {name}"
            for name in sorted(filter(None, lost))
        ]

    def tear_down(self, identity: HostIdentity) -> None:
        self._volumes.dismiss_idle_keepers(idle_seconds=0)
        self._links.close()

    def _pods_of(self, identity: HostIdentity) -> list[Pod]:
        own = {labels.INSTALLATION: identity.installation, labels.HOST: identity.host}
        return self._cluster.pods({**own, labels.SANDBOX: None})

    def _find(self, sandbox_id: str) -> Pod | None:
        if place := self._places.get(sandbox_id):
            pod = self._cluster.pod(*place)
            return (
                pod if pod and _sandbox_id(pod) == sandbox_id else None
            )  # a job's next run has the same name
        for pod in self._cluster.pods({labels.SANDBOX: sandbox_id}):
            self._places[sandbox_id] = place_of(pod)
            return pod
        return None

    def _create(self, sandbox: Sandbox, variables: dict[str, str]) -> Pod:
        cluster, volumes = self._cluster, sandbox.volumes
        namespace = cluster.namespace_of(volumes.id.project if volumes and volumes.id else None)
        files = self._volumes.mounts(volumes) if volumes else []
        manifest = sandbox_pod.describe(
            cluster.host_config, sandbox, self.paths(sandbox), variables, files, self.traits.capacity
        )
        if sandbox.job_pod:
            self._free_name(namespace, sandbox.job_pod)
        self._places[sandbox.id] = namespace, manifest["metadata"]["name"]
        return linked_pods.create(cluster, namespace, manifest, self._channel.invitation(sandbox.id))

    def _free_name(self, namespace: str, job_pod: JobPod) -> None:
        """Remove the pod that an earlier run of a job has left, or wait for one that is on its way out."""
        limit = time.monotonic() + sandbox_pod.STOP_SECONDS + REMOVAL_SECONDS
        while (pod := self._cluster.pod(namespace, job_pod.name)) and time.monotonic() < limit:
            assert pod.metadata
            if labels.JOB not in (pod.metadata.labels or {}):
                return  # it is somebody's own, and creating ours will say so
            if pod_status.has_ended(pod) and pod.metadata.labels[labels.JOB] == str(job_pod.job_uid):  # type: ignore[index]
                self._cluster.delete_pod(pod, 1)
            time.sleep(POLL_SECONDS)

    def _describe(self, pod: Pod | None) -> Observation:
        if pod is None:
            return Observation(SandboxState.ABSENT)
        assert pod.status and pod.spec
        if ended := pod_status.termination(pod):
            output = f"{pod.status.message}\n" if pod.status.message else ended.message or ""
            return Observation(SandboxState.EXITED, out_of_memory=ended.reason == "OOMKilled", output=output)
        if reason := pod_status.why_stuck(self._cluster, pod):
            problem = f"Its pod {reason}. Change what that names, or tell the operator."
            return Observation(SandboxState.EXITED, problem=problem)
        if pod_status.is_cut_off(self._cluster, pod):
            raise RuntimeUnavailable(f"The node {pod.spec.nodeName} does not answer.")
        if pod_status.is_pulling(self._cluster, pod):
            return Observation(SandboxState.RUNNING, is_pulling=True)
        if not pod.status.podIP:
            return Observation(SandboxState.RUNNING)
        return Observation(SandboxState.RUNNING, port=network.JUPYTER_PORT, address=pod.status.podIP)

    def _remove(self, sandbox_id: str, grace_seconds: float) -> None:
        began, was_deleted = time.monotonic(), False
        while pod := self._find(sandbox_id):
            assert pod.metadata
            waited = time.monotonic() - began
            stays = labels.JOB in (pod.metadata.labels or {}) and not pod.metadata.deletionTimestamp
            if stays and pod_status.has_ended(pod):
                self._leave_to_its_job(pod)
            elif stays and pod_status.phase(pod) != "Pending" and waited < grace_seconds:
                pass  # it has been told through its channel, and its log goes if it is deleted
            elif pod_status.is_cut_off(self._cluster, pod) and self._has_surely_ended(sandbox_id):
                self._cluster.delete_pod(pod, 0)
            elif not was_deleted:
                self._cluster.delete_pod(pod, max(1, math.ceil(grace_seconds - waited)))
                was_deleted = True
            elif waited > grace_seconds + REMOVAL_SECONDS:
                raise RuntimeUnavailable(f"The pod {'/'.join(place_of(pod))} does not go. Check its node.")
            time.sleep(min(1, max(POLL_SECONDS, waited / 10)))

    def _has_surely_ended(self, sandbox_id: str) -> bool:
        """Say whether a sandbox has ended itself by now, wherever it is."""
        deadline = self._channel.deadline(sandbox_id)
        return deadline is not None and time.time() > deadline + SURELY_ENDED_SECONDS

    def _leave_to_its_job(self, pod: Pod) -> None:
        namespace, name = place_of(pod)
        unlabelled = {"metadata": {"labels": {labels.SANDBOX: None}}}
        with self._cluster.api() as api, ignoring(NOT_FOUND):
            api.patch(Pod, name, unlabelled, namespace=namespace, patch_type=PatchType.MERGE)


def _sandbox_id(pod: Pod) -> str | None:
    return ((pod.metadata and pod.metadata.labels) or {}).get(labels.SANDBOX)


def _capacity(cluster: Cluster) -> Capacity:
    """Give what the largest of the POD's nodes has, as no pod can have more."""
    nodes = cluster.nodes()
    offers = [node.status.allocatable for node in nodes if node.status and node.status.allocatable]
    if not offers:
        raise HostError(
            f"No node has the labels {cluster.config.node_selector}. Correct the host's nodeSelector."
        )
    cores, memory = (max(parse_quantity(each[name]) or 0 for each in offers) for name in ("cpu", "memory"))
    return Capacity(memory_for_sandboxes(int(memory)), PROCESS_LIMIT, math.ceil(cores))
