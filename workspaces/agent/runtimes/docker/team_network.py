"""The network on which the sandboxes of one team reach each other, beside the one that all sandboxes have."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError

LABEL = "podbay.team"
_creating = threading.Lock()  # the engine allows two networks of one name


def join(api: docker.APIClient, container: str, team: str, host_dir: Path) -> None:
    """Connect a container that has not started, and make the network if it is the first."""
    with _creating:
        if not api.networks(filters={"label": f"{LABEL}={team}"}):
            api.create_network(
                _name(team),
                driver="bridge",
                internal=True,
                # With no address of its own on the bridge, the machine cannot be reached through it.
                options={"com.docker.network.bridge.inhibit_ipv4": "true"},
                labels={LABEL: team, "podbay.folder": str(host_dir)},
            )
    if _name(team) not in api.inspect_container(container)["NetworkSettings"]["Networks"]:
        api.connect_container_to_network(container, _name(team))


def address_of(container: dict[str, Any]) -> str:
    """Give an inspected container's address on its team's network, if it has a team."""
    team = container["Config"]["Labels"].get(LABEL, "")
    return container["NetworkSettings"]["Networks"].get(_name(team), {}).get("IPAddress", "")


def remove_if_empty(api: docker.APIClient, container: dict[str, Any]) -> None:
    """Remove the network of a container that has gone, unless others of its team still run."""
    if team := container["Config"]["Labels"].get(LABEL):
        with suppress(APIError):
            api.remove_network(_name(team))


def _name(team: str) -> str:
    return f"podbay-team-{team}"
