"""The connection to the Docker engine."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException
from requests import RequestException

from workspaces.agent.errors import RuntimeUnavailable
from workspaces.agent.host_folder import HostIdentity

CALL_SECONDS = 60


class _Client(docker.APIClient):
    def __init__(self, address: str) -> None:
        super().__init__(address, timeout=CALL_SECONDS)
        self.trust_env = False  # a local socket has no proxy, and each call would look for one

    def _set_auth_headers(self, headers: dict[str, str]) -> None:
        """Send no registry's sign-in with a build. Ours need none, and a stale helper would fail them."""


class Engine:
    """The engine that DOCKER_HOST names, with a pool of clients for it."""

    def __init__(self) -> None:
        self.address = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
        self._idle: list[docker.APIClient] = []
        self._lock = threading.Lock()
        self._info: dict[str, Any] = {}

    @contextmanager
    def api(self) -> Iterator[docker.APIClient]:
        """Lend a client to this thread.

        An error that the block does not handle becomes `RuntimeUnavailable`.
        """
        with self._lock:
            client = self._idle.pop() if self._idle else None
        try:
            client = client or _Client(self.address)
            yield client
        except (DockerException, RequestException) as error:
            cause = getattr(error, "explanation", None) or error
            raise RuntimeUnavailable(
                f"Docker did not do as asked ({cause}). Check the engine's log."
            ) from error
        finally:
            if client:
                with self._lock:
                    self._idle.append(client)

    def info(self) -> dict[str, Any]:
        """Give what `docker info` shows. The engine is asked once."""
        if not self._info:
            with self.api() as api:
                self._info = api.info()
        return self._info

    @property
    def uses_selinux(self) -> bool:
        return any("name=selinux" in option for option in self.info().get("SecurityOptions") or [])

    def why_unusable(self) -> str:
        """Say why sessions cannot use it.

        It is blank if it answers, and shares this machine's files and uids.
        """
        if not self.address.startswith("unix://"):
            return f"the Docker engine at {self.address} is not on a socket of this machine"
        socket = Path(self.address.removeprefix("unix://"))
        if not socket.exists():
            return f"there is no Docker engine at {socket}"
        if not os.access(socket, os.W_OK):
            return f"this user may not use the Docker engine at {socket}"
        try:
            info = self.info()
        except RuntimeUnavailable:
            return f"the Docker engine at {socket} does not answer"
        options = " ".join(info.get("SecurityOptions") or [])
        if "rootless" in options or "userns" in options or "Desktop" in info.get("OperatingSystem", ""):
            return "the Docker engine maps uids (it is rootless, remapped or Docker Desktop)"
        return ""


def labels(identity: HostIdentity) -> dict[str, str]:
    """Give the labels that mark a container or a network as this host's."""
    return {"podbay.installation": identity.installation, "podbay.host": identity.host}


def label_filter(identity: HostIdentity) -> dict[str, list[str]]:
    """Give the filter that finds what has those labels."""
    return {"label": [f"{name}={value}" for name, value in labels(identity).items()]}
