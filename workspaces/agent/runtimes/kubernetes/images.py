"""The Kubernetes runtime's images. The operator builds Podbay's own, and the nodes pull them."""

import re
import secrets
import shlex
import time
from collections.abc import Collection
from pathlib import Path

from lightkube.resources.core_v1 import Pod

from workspaces.agent.errors import SetupError
from workspaces.agent.images import inspection
from workspaces.agent.images.base import PYTHON_MOUNT, SDK_MOUNT, Image, ImageStore
from workspaces.agent.images.cache import Log
from workspaces.agent.runtimes.kubernetes import manifests, pod_status, sandbox_pod
from workspaces.agent.runtimes.kubernetes.cluster import Cluster, place_of
from workspaces.protocol.kubernetes import RESERVED_PREFIX
from workspaces.protocol.sandbox import SandboxPaths

PULL_SECONDS = 3000


class RegistryImageStore(ImageStore):
    """Builds and keeps nothing. It looks into an image from a registry in a pod of its own."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pulled: dict[tuple[str, str], Image] = {}

    def toolkit(self, log: Log) -> Path:
        return SandboxPaths.toolkit

    def build(self, name: str, log: Log) -> Image:
        offered = self._cluster.config.images
        if name not in offered:
            raise SetupError(f"This host has no image called {name}. Choose one of: {', '.join(offered)}.")
        reference = offered[name]
        # The rest of a tag from scripts/images names the toolkit, on which no workspace's packages depend.
        version = reference.rpartition(":")[2].rpartition("/")[2].partition("-")[0]
        return Image(name, reference, reference, version, PYTHON_MOUNT, sdk=SDK_MOUNT, has_apt=True)

    def pull(self, name: str, version: str, log: Log) -> Image:
        if (name, version) in self._pulled:
            return self._pulled[name, version]
        repository = re.sub(r"(:[^/@]+)?(@.*)?$", "", name)
        wanted = f"{repository}@{version}" if version else name
        log(f"Pulling {wanted}")
        pod = self._inspect(wanted)
        ended = pod_status.termination(pod)
        assert ended and pod.status and pod.status.containerStatuses
        details = inspection.read_details(name, ended.message or "")
        version = wanted.partition("@")[2] or pod.status.containerStatuses[0].imageID.rpartition("@")[2]
        reference = f"{repository}@{version}"
        image = Image(name, reference, reference, version, details.python.parent.parent, None, details)
        self._pulled[name, version] = image
        return image

    def find(self, name: str, version: str) -> Image | None:
        image = self.build(name, lambda line: None) if name in self._cluster.config.images else None
        return image if image and image.version == version else None

    def contains(self, image: Image) -> bool:
        return image in (self.find(image.name, image.version), *self._pulled.values())

    def prune(self, pinned: Collection[str]) -> None:
        """Leave that to the nodes, which remove the images that they have not used lately."""

    def _inspect(self, reference: str) -> Pod:
        cluster = self._cluster
        # The toolkit's Python needs glibc, so if it cannot start, the shell's complaint is the answer.
        script = f"{shlex.join(inspection.COMMAND)} --no-folders > /dev/termination-log 2>&1"
        main = manifests.container("image", reference, ["/bin/sh", "-c", script], cores=1, memory_bytes=2**29)
        main["imagePullPolicy"] = "IfNotPresent" if "@" in reference else "Always"
        name = f"{RESERVED_PREFIX}image-{secrets.token_hex(4)}"
        manifest = manifests.pod(cluster.host_config, name, "probe", main, more_labels={})
        manifest["spec"]["activeDeadlineSeconds"] = PULL_SECONDS
        sandbox_pod.add_toolkit(cluster.host_config, manifest)
        created = cluster.create_pod(cluster.namespace_of(None), manifest)
        try:
            while pod := cluster.pod(*place_of(created)):
                if pod_status.termination(pod):
                    return pod
                if reason := pod_status.why_stuck(cluster, pod):
                    raise SetupError(f"A pod with the image {reference} {reason}. Check its name and tag.")
                time.sleep(0.5)
            raise SetupError(f"The pod that pulled the image {reference} was deleted. Start again.")
        finally:
            cluster.delete_pod(created, 1)
