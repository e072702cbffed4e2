"""Creates a pod together with the Secret that tells it how to reach its agent."""

import secrets

from lightkube.resources.core_v1 import Pod, Secret
from lightkube.types import PatchType

from workspaces.agent.runtimes.kubernetes import manifests
from workspaces.agent.runtimes.kubernetes.cluster import NOT_FOUND, Cluster, Refused, ignoring
from workspaces.protocol.kubernetes import RESERVED_PREFIX

VARIABLE = "PODBAY_LINK"


def create(cluster: Cluster, namespace: str, manifest: manifests.Manifest, invitation: str) -> Pod:
    """Create both. The Secret comes first, or the pod would wait for a retry, and then goes with the pod."""
    name = f"{RESERVED_PREFIX}link-{secrets.token_hex(8)}"
    manifest["spec"]["containers"][0].setdefault("env", []).append(manifests.secret_variable(VARIABLE, name))
    cluster.create(Secret, namespace, {"metadata": {"name": name}, "stringData": {"link": invitation}})
    try:
        pod = cluster.create_pod(namespace, manifest)
    except Refused:
        with cluster.api() as api:
            api.delete(Secret, name, namespace=namespace)
        raise
    with cluster.api() as api, ignoring(NOT_FOUND):
        owned = {"metadata": {"ownerReferences": [as_owner(pod)]}}
        api.patch(Secret, name, owned, namespace=namespace, patch_type=PatchType.MERGE)
    return pod


def as_owner(pod: Pod) -> manifests.Manifest:
    assert pod.metadata
    return {"apiVersion": "v1", "kind": "Pod", "name": pod.metadata.name, "uid": pod.metadata.uid}
