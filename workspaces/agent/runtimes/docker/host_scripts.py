"""Runs a script that needs root on the engine's machine. The agent may be neither root nor on its network."""

from contextlib import suppress
from typing import Any

import docker
from docker.errors import APIError

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.images.dockerfiles import base_image


def run_host_script(
    api: docker.APIClient,
    config: HostConfig,
    purpose: str,
    script: str,
    variables: dict[str, str],
    **access: Any,
) -> None:
    """Run a script in a short-lived container with `access`, or raise `HostError` with its last output."""
    image, label = base_image(api, config.debian_mirror, lambda line: None), f"podbay.{purpose}"
    try:
        container = api.create_container(
            image,
            ["sh", "-c", script],
            environment=variables,
            host_config=api.create_host_config(cap_drop=["ALL"], security_opt=["label=disable"], **access),
            labels={label: str(config.host_dir)},
            use_config_proxy=False,
        )
        api.start(container)
        if api.wait(container, timeout=60)["StatusCode"]:
            raise HostError(api.logs(container, tail=2).decode(errors="replace").strip()[:300])
    except APIError as error:
        raise HostError(str(error.explanation)[:300]) from error
    finally:
        # Also those of an agent that was killed just here.
        ours = {"label": [f"{label}={config.host_dir}"], "status": ["created", "exited"]}
        for finished in api.containers(all=True, filters=ours):
            with suppress(APIError):
                api.remove_container(finished["Id"])
