"""What all of Podbay's pods have in common, and the other objects of a project's namespace."""

import hashlib
from pathlib import Path
from typing import Any

from workspaces.agent.config import ClusterConfig, HostConfig
from workspaces.agent.runtimes.base import SYSTEM_GROUP
from workspaces.protocol import kubernetes as labels

Manifest = dict[str, Any]

CLAIM = f"{labels.RESERVED_PREFIX}files"
PULL_SECRET = f"{labels.RESERVED_PREFIX}registry"
# Podbay's scheduler shares a POD out. Requests as large as the limits would only keep pods from their IPUs.
REQUESTED_CORES = 0.05
REQUESTED_MEMORY_BYTES = 128 * 2**20


def agent_key(config: HostConfig) -> str:
    """Tell an agent's objects from those of the others, also before it has joined."""
    assert config.kubernetes
    return hashlib.sha256(f"{config.host_address}:{config.kubernetes.link_port}".encode()).hexdigest()[:8]


def pod(
    config: HostConfig, name: str, role: str, main: Manifest, more_labels: dict[str, str] | None = None
) -> Manifest:
    """Describe a pod that runs one container once, with no privilege and no way to Kubernetes' API."""
    assert config.kubernetes
    cluster, uid = config.kubernetes, config.sandbox_uid
    return {
        "metadata": {
            "name": name,
            "labels": {
                **(more_labels or {}),
                labels.RELEASE: cluster.release,
                labels.AGENT: agent_key(config),
                labels.ROLE: role,
            },
        },
        "spec": {
            "containers": [main],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "nodeSelector": cluster.node_selector,
            "tolerations": cluster.tolerations,
            "imagePullSecrets": [{"name": PULL_SECRET}] if cluster.pull_secret_file else [],
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": uid,
                "runAsGroup": uid,
                "fsGroup": uid,
                "fsGroupChangePolicy": "OnRootMismatch",  # or each start would change the mode of every file
                "supplementalGroups": [SYSTEM_GROUP],
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        },
    }


def container(name: str, image: str, command: list[str], *, cores: float, memory_bytes: int) -> Manifest:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": [literal(word) for word in command],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "resources": {
            "limits": {"cpu": _millicores(cores), "memory": str(memory_bytes)},
            "requests": {
                "cpu": _millicores(min(cores, REQUESTED_CORES)),
                "memory": str(min(memory_bytes, REQUESTED_MEMORY_BYTES)),
            },
        },
    }


def literal(text: str) -> str:
    """Keep Kubernetes from taking `$(NAME)` in a word or a value for a variable."""
    return text.replace("$", "$$")


def secret_variable(name: str, secret: str) -> Manifest:
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": "link"}}}


def claim(cluster: ClusterConfig) -> Manifest:
    return {
        "metadata": {"name": CLAIM},
        "spec": {
            "accessModes": ["ReadWriteMany"],
            "storageClassName": cluster.storage_class,
            "resources": {"requests": {"storage": cluster.claim_size}},
        },
    }


def claim_volume() -> Manifest:
    return {"name": CLAIM, "persistentVolumeClaim": {"claimName": CLAIM}}


def role_binding(role: str, account: str, its_namespace: str) -> Manifest:
    return {
        "metadata": {"name": role},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": its_namespace}],
    }


def pull_secret(file: Path) -> Manifest:
    return {
        "metadata": {"name": PULL_SECRET},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": file.read_text()},
    }


def _millicores(cores: float) -> str:
    return f"{max(10, round(cores * 1000))}m"
