"""The agent's calls to Kubernetes' API, and the namespaces in which it makes pods."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from uuid import UUID

import httpx2
from lightkube import ALL_NS, ApiError, Client, ConfigError, KubeConfig
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.core_v1 import Namespace, Node, PersistentVolumeClaim, Pod, Secret
from lightkube.resources.networking_v1 import NetworkPolicy
from lightkube.resources.rbac_authorization_v1 import RoleBinding

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError, RuntimeUnavailable
from workspaces.agent.runtimes.kubernetes import manifests, network
from workspaces.protocol import kubernetes as labels

FORBIDDEN, NOT_FOUND, CONFLICT = 403, 404, 409
_REFUSALS = (400, FORBIDDEN, NOT_FOUND, CONFLICT, 422)
RECHECK_SECONDS = 300  # after which a namespace is found and set up again
GRANT_SECONDS = 5
NODES_SECONDS = 5  # for which their states are remembered

T = TypeVar("T")


class Refused(HostError):
    """Kubernetes has answered, and said no."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"Kubernetes refused: {message.rstrip('.')}.")
        self.code = code


class Cluster:
    """One agent's way to the cluster."""

    def __init__(self, config: HostConfig) -> None:
        assert config.kubernetes
        self.host_config = config
        self.config = config.kubernetes
        try:
            # The operator's proxy is for the way out of the cluster.
            self._client = Client(KubeConfig.from_env(), field_manager="podbay", trust_env=False)
        except ConfigError as error:
            raise HostError(
                f"There is no way to Kubernetes ({error}). Run the agent from the chart."
            ) from error
        self._namespaces: dict[UUID | None, tuple[str, float]] = {}
        self._lost_nodes: tuple[set[str], float] = set(), 0.0
        self._lock = threading.Lock()

    @contextmanager
    def api(self) -> Iterator[Client]:
        """Give the client. A call of the block that fails raises `Refused` or `RuntimeUnavailable`."""
        try:
            yield self._client
        except httpx2.HTTPError as error:
            if isinstance(error, ApiError) and error.status.code in _REFUSALS:
                raise Refused(error.status.code, error.status.message or "") from error
            raise RuntimeUnavailable(f"Kubernetes' API does not answer ({error}).") from error

    def pods(self, selector: dict[str, Any]) -> list[Pod]:
        """List the release's pods that have these labels, in whichever namespace."""
        with self.api() as api:
            return list(
                api.list(Pod, namespace=ALL_NS, labels={labels.RELEASE: self.config.release, **selector})
            )

    def pod(self, namespace: str, name: str) -> Pod | None:
        with self.api() as api, ignoring(NOT_FOUND):
            return api.get(Pod, name, namespace=namespace)
        return None

    def lost_nodes(self) -> set[str]:
        """Name the POD's nodes that have stopped reporting."""
        names, checked_at = self._lost_nodes
        if time.monotonic() > checked_at + NODES_SECONDS:
            names = {
                node.metadata.name or ""
                for node in self.nodes()
                if node.metadata and node.status
                for each in node.status.conditions or []
                if (each.type, each.status) == ("Ready", "Unknown")
            }
            self._lost_nodes = names, time.monotonic()
        return names

    def nodes(self) -> list[Node]:
        """List the POD's nodes."""
        with self.api() as api:
            return list(api.list(Node, labels=dict(self.config.node_selector)))

    def create(self, kind: Any, namespace: str, manifest: manifests.Manifest) -> None:
        """Create an object, unless one of its name is there."""
        with self.api() as api, ignoring(CONFLICT):
            api.create(kind.from_dict(manifest), namespace=namespace)

    def create_pod(self, namespace: str, manifest: manifests.Manifest) -> Pod:
        def create() -> Pod:
            with self.api() as api:
                return api.create(cast(Pod, Pod.from_dict(manifest)), namespace=namespace)

        return _once_ready(create)

    def delete_pod(self, pod: Pod, grace_seconds: int) -> None:
        """Begin to delete a pod. With no grace, it is forgotten without a word from its node."""
        namespace, name = place_of(pod)
        with self.api() as api, ignoring(NOT_FOUND):
            api.delete(Pod, name, namespace=namespace, grace_period=grace_seconds)

    def namespace_of(self, project_id: UUID | None) -> str:
        """Name a project's namespace, and set it up. Pods of no project have one too."""
        name, checked_at = self._namespaces.get(project_id, ("", 0.0))
        if not name or time.monotonic() > checked_at + RECHECK_SECONDS:
            with self._lock, self.api() as api:
                name = self._find_or_create(api, project_id)
                self._set_up(name, has_claim=project_id is not None)
            self._namespaces[project_id] = name, time.monotonic()
        return name

    def _find_or_create(self, api: Client, project_id: UUID | None) -> str:
        wanted = {labels.RELEASE: self.config.release, labels.PROJECT: str(project_id or "none")}
        names = [
            each.metadata.name or "" for each in api.list(Namespace, labels=dict(wanted)) if each.metadata
        ]
        if len(names) > 1:
            raise HostError(
                f"The namespaces {' and '.join(names)} all stand for project {project_id}. "
                f"Leave the label {labels.PROJECT} only on the one that has its files."
            )
        if names:
            return names[0]
        name = f"{self.config.release}-{project_id or 'checks'}"
        metadata = ObjectMeta(name=name, labels=wanted | {"pod-security.kubernetes.io/enforce": "baseline"})
        with ignoring(CONFLICT):  # another agent was first
            api.create(Namespace(metadata=metadata))
        return name

    def _set_up(self, namespace: str, *, has_claim: bool) -> None:
        for role, account in self.config.roles.items():
            self.create(RoleBinding, namespace, manifests.role_binding(role, account, self.config.namespace))
        policy = network.sandbox_policy(self.host_config)
        _once_ready(lambda: self._apply(NetworkPolicy, namespace, policy))
        if file := self.config.pull_secret_file:
            self._apply(Secret, namespace, manifests.pull_secret(file))
        if has_claim:
            self.create(PersistentVolumeClaim, namespace, manifests.claim(self.config))

    def _apply(self, kind: Any, namespace: str, manifest: manifests.Manifest) -> None:
        with self.api() as api:
            api.apply(
                kind.from_dict({**manifest, "metadata": {**manifest["metadata"], "namespace": namespace}}),
                force=True,
            )


def _once_ready(call: Callable[[], T]) -> T:
    """Repeat a call for a moment while it is forbidden: a new namespace's account and roles come late."""
    limit = time.monotonic() + GRANT_SECONDS
    while True:
        try:
            return call()
        except Refused as refusal:
            if refusal.code != FORBIDDEN or time.monotonic() > limit:
                raise
        time.sleep(0.1)


@contextmanager
def ignoring(code: int) -> Iterator[None]:
    """Leave the block quietly if Kubernetes answers with this status."""
    try:
        yield
    except ApiError as error:
        if error.status.code != code:
            raise


def place_of(pod: Pod) -> tuple[str, str]:
    """Give a pod's namespace and name."""
    assert pod.metadata and pod.metadata.namespace and pod.metadata.name
    return pod.metadata.namespace, pod.metadata.name
