"""The Docker network of one host's sandboxes, and its firewall rules."""

import secrets
import threading
from contextlib import suppress
from pathlib import Path

import docker
from docker.errors import APIError

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.host_folder import HostFolder, HostIdentity
from workspaces.agent.images.debian_mirror import DEFAULT_MIRROR, own_debian_mirror
from workspaces.agent.network import operator_settings
from workspaces.agent.network.destinations import destinations
from workspaces.agent.runtimes.docker import firewall
from workspaces.agent.runtimes.docker.engine import Engine, label_filter, labels
from workspaces.agent.runtimes.docker.host_scripts import run_host_script

_MTU = "com.docker.network.driver.mtu"


def create_network(api: docker.APIClient, name: str, network_labels: dict[str, str]) -> None:
    """Make a bridge network whose containers the engine is asked to keep from each other."""
    options = {"com.docker.network.bridge.name": name, "com.docker.network.bridge.enable_icc": "false"}
    for default in api.networks(names=["bridge"]):
        if default["Name"] == "bridge" and _MTU in (default["Options"] or {}):
            options[_MTU] = default["Options"][_MTU]  # new networks do not inherit the engine's
    api.create_network(name, driver="bridge", options=options, labels=network_labels)


class SandboxNetwork:
    """One host's network.

    Its bridge has the same random name, so an old one's rules are never a new one's.
    """

    def __init__(self, config: HostConfig, engine: Engine) -> None:
        self._config = config
        self._engine = engine
        self._lock = threading.Lock()
        self._helper_lock = threading.Lock()  # its own, so that a routine refresh holds up no start
        self._protected_urls = [config.url]
        self._network_with_rules = ""
        self._notices: list[str] = []
        self.has_rules = False

    def ensure(self, identity: HostIdentity) -> str:
        """Make the network and install its rules, if that is still to do, and return its name."""
        with self._lock, self._engine.api() as api:
            name = self._find(api, identity) or self._create(api, identity)
            if name != self._network_with_rules:
                self._install_rules(api, name)
            return name

    def maintain(self, identity: HostIdentity, protected_urls: list[str]) -> list[str]:
        """Install the rules afresh: a firewall reload drops them, and names move to other addresses."""
        self._protected_urls = protected_urls
        name = self._network_with_rules
        if name == self.ensure(identity):
            with self._engine.api() as api:
                self._install_rules(api, name)
        return self._notices

    def remove(self, identity: HostIdentity) -> None:
        """Remove the network and its rules."""
        with self._engine.api() as api:
            if name := self._find(api, identity):
                api.remove_network(name)
                with suppress(HostError):  # then it could install none either
                    self._run_firewall_script(api, {})

    def _find(self, api: docker.APIClient, identity: HostIdentity) -> str:
        return min((each["Name"] for each in api.networks(filters=label_filter(identity))), default="")

    def _create(self, api: docker.APIClient, identity: HostIdentity) -> str:
        self._remove_abandoned(api)
        name = firewall.BRIDGE_PREFIX + secrets.token_hex(4)
        create_network(api, name, labels(identity) | {"podbay.folder": str(self._config.host_dir)})
        return name

    def _remove_abandoned(self, api: docker.APIClient) -> None:
        """Remove the empty networks of agents that are not running: an engine has room for only thirty."""
        for network in api.networks(filters={"label": ["podbay.folder"]}):
            if not HostFolder(Path(network["Labels"]["podbay.folder"])).agent_is_running():
                with suppress(APIError):  # it still has sandboxes
                    api.remove_network(network["Id"])

    def _install_rules(self, api: docker.APIClient, name: str) -> None:
        notices = []
        allowed, protected = [], []
        own_mirrors = {self._config.debian_mirror or own_debian_mirror()} - {DEFAULT_MIRROR}
        for entry in [*self._config.sandbox_allow, *operator_settings.service_urls(), *own_mirrors]:
            shown = entry.rpartition("@")[2]
            try:
                found = destinations(entry)
            except ValueError as error:
                notices.append(f"Sandboxes may be unable to reach {shown}: {error}. Correct the setting.")
                continue
            allowed += found
            if any(each.network.is_loopback for each in found):
                notices.append(
                    f"Sandboxes cannot reach {shown} on this machine's loopback. Give it an address."
                )
        for url in self._protected_urls:
            with suppress(ValueError):  # such as Redis on a Unix socket
                protected += destinations(url)
        # A proxy in front of the control plane may serve the operator's Git or index as well.
        protected = [each for each in protected if each not in allowed]
        try:
            with self._helper_lock:
                rules = firewall.rules(name, allowed, protected)
                self._run_firewall_script(api, {"BRIDGE": name, "RULES": rules})
            self.has_rules = True
        except HostError as error:
            self.has_rules = False
            notices.append(
                f"The network rules could not be installed ({error}), so sandboxes can reach this machine, "
                "its private network and link-local addresses. Let the engine manage iptables."
            )
        self._network_with_rules, self._notices = name, notices

    def _run_firewall_script(self, api: docker.APIClient, variables: dict[str, str]) -> None:
        access = {"network_mode": "host", "cap_add": ["NET_ADMIN", "NET_RAW"]}
        run_host_script(api, self._config, "firewall", firewall.SCRIPT, variables, **access)
