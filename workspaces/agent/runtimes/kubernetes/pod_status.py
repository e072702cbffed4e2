"""Reads a pod's status: whether it has ended, and why it does not begin."""

from datetime import UTC, datetime

from lightkube.models.core_v1 import ContainerStateTerminated, ContainerStatus, PodCondition
from lightkube.resources.core_v1 import Event, Pod

from workspaces.agent.runtimes.kubernetes.cluster import Cluster, place_of

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_CREATION_FAILURES = ("CreateContainerConfigError", "CreateContainerError")
_STUCK_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")


def phase(pod: Pod) -> str:
    return (pod.status and pod.status.phase) or "Pending"


def termination(pod: Pod) -> ContainerStateTerminated | None:
    """Say how its container ended, if it has."""
    statuses = (pod.status and pod.status.containerStatuses) or []
    return next((each.state.terminated for each in statuses if each.state), None)


def has_ended(pod: Pod) -> bool:
    return phase(pod) in ("Succeeded", "Failed") or termination(pod) is not None


def is_ready(pod: Pod) -> bool:
    return (ready := _condition(pod, "Ready")) is not None and ready.status == "True"


def is_cut_off(cluster: Cluster, pod: Pod) -> bool:
    """Say whether it may still run, on a node that has stopped reporting."""
    node = pod.spec and pod.spec.nodeName
    return bool(node) and not has_ended(pod) and not is_ready(pod) and node in cluster.lost_nodes()


def is_pulling(cluster: Cluster, pod: Pod) -> bool:
    """Say whether it waits for an image, and has done so for long."""
    if phase(pod) != "Pending" or age_seconds(pod) < cluster.config.pending_seconds:
        return False
    return any(each.reason == "Pulling" for each in _events(cluster, pod))


def age_seconds(pod: Pod) -> float:
    assert pod.metadata and pod.metadata.creationTimestamp
    return (datetime.now(UTC) - pod.metadata.creationTimestamp).total_seconds()


def why_stuck(cluster: Cluster, pod: Pod) -> str:
    """Give Kubernetes' reason, as a clause, if a pod that has not begun is not worth waiting for."""
    if pod.status and phase(pod) == "Failed" and not termination(pod):  # its node or its first container
        causes = [each.state.terminated for each in _containers(pod) if each.state and each.state.terminated]
        return _clause("failed", pod.status.message or " ".join(each.message or "" for each in causes))
    if phase(pod) != "Pending":
        return ""
    waits = [each.state.waiting for each in _containers(pod) if each.state and each.state.waiting]
    if failed := next((each for each in waits if each.reason in _PULL_FAILURES), None):
        return _clause("cannot pull its image", failed.message)
    if failed := next((each for each in waits if each.reason in _CREATION_FAILURES), None):
        return _clause("cannot be created", failed.message)
    if age_seconds(pod) < cluster.config.pending_seconds:
        return ""
    if (scheduled := _condition(pod, "PodScheduled")) and scheduled.status == "False":
        return _clause("cannot be scheduled", scheduled.message)
    has_volumes = _condition(pod, "PodReadyToStartContainers")
    if has_volumes and has_volumes.status == "False" and (event := _obstacle(cluster, pod)):
        return _clause("cannot be set up", event.message)
    return ""


def _obstacle(cluster: Cluster, pod: Pod) -> Event | None:
    """Find the warning that still holds. Kubernetes also calls a pod unready to start while it pulls."""
    events = _events(cluster, pod)
    if any(each.reason == "Pulling" for each in events):
        return None
    return next((each for each in events if each.reason in _STUCK_EVENTS), None)


def _events(cluster: Cluster, pod: Pod) -> list[Event]:
    assert pod.metadata
    with cluster.api() as api:
        about_it = {"involvedObject.uid": pod.metadata.uid}
        return list(api.list(Event, namespace=place_of(pod)[0], fields=about_it))  # type: ignore[arg-type]


def _containers(pod: Pod) -> list[ContainerStatus]:
    status = pod.status
    return [*(status.initContainerStatuses or []), *(status.containerStatuses or [])] if status else []


def _condition(pod: Pod, kind: str) -> PodCondition | None:
    return next((each for each in (pod.status and pod.status.conditions) or [] if each.type == kind), None)


def _clause(what: str, message: str | None) -> str:
    # The scheduler goes on to say that evicting other pods would not help.
    cause = " ".join((message or "no reason was given").split()).partition(" preemption:")[0]
    cause = cause.replace(" no new claims to deallocate,", "")
    return f"{what}: {cause[:600].rstrip('., ')}"
