"""Mounts folders in a warm sandbox, for an agent that may not mount.

The helper is a container that shares only that sandbox's process namespace, so it can enter no other. It
ends with the claim, before any user's code runs, or else with the sandbox or the agent.
"""

import socket
from contextlib import closing, suppress
from pathlib import Path

import docker
from docker.errors import APIError
from docker.types import LogConfig, Mount
from docker.utils.socket import frames_iter

from workspaces.agent.errors import HostError
from workspaces.agent.runtimes import claims, live_mount
from workspaces.agent.runtimes.base import Sandbox

LABEL = "podbay.mounts-for"
# To mount, to look at the sandbox's first process, to enter its mounts, and to pass through private folders.
CAPABILITIES = ["SYS_ADMIN", "SYS_PTRACE", "SYS_CHROOT", "DAC_READ_SEARCH"]


class MountHelper:
    """Starts at once, and waits for one claim. Volumes must lie within `folders`."""

    def __init__(self, api: docker.APIClient, container: str, image: str, folders: list[Path]) -> None:
        access = api.create_host_config(
            pid_mode=f"container:{container}",
            network_mode="none",
            cap_drop=["ALL"],
            cap_add=CAPABILITIES,
            security_opt=["apparmor=unconfined", "no-new-privileges"],  # Docker's profile forbids mounting
            mounts=[Mount(str(folder), str(folder), "bind") for folder in folders],
            log_config=LogConfig(type="none"),
            auto_remove=True,
        )
        helper = api.create_container(
            image,
            entrypoint=["/usr/bin/python3", "-I", "-S", "-c", Path(live_mount.__file__).read_text()],
            labels={LABEL: container},
            stdin_open=True,
            host_config=access,
            use_config_proxy=False,
        )
        self._stream = api.attach_socket(helper, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        api.start(helper)

    def mount_volumes(self, sandbox: Sandbox) -> None:
        """Have the helper mount the sandbox's volumes, and end."""
        printed = b""
        try:
            with (
                closing(self),
                socket.fromfd(self._stream.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as line,
            ):
                line.sendall(claims.mount_request(1, sandbox))
                line.shutdown(socket.SHUT_WR)
                for _, frame in frames_iter(line, tty=False):
                    if (printed := printed + frame).endswith(claims.MOUNTED):
                        break
        except OSError as error:
            raise HostError(f"The helper that mounts folders has gone ({error})") from error
        claims.check_answer(printed)

    def close(self) -> None:
        """Hang up, which ends the helper."""
        self._stream._response.close()  # the client keeps the connection open through this


def remove_all(api: docker.APIClient, container: str) -> None:
    """Remove a container's helpers. Only one that was never started would not go by itself."""
    for helper in api.containers(all=True, filters={"label": f"{LABEL}={container}"}):
        with suppress(APIError):
            api.remove_container(helper["Id"], force=True)
