"""The network policies of a project's namespace. They select only Podbay's pods."""

from contextlib import suppress
from typing import Any

from workspaces.agent.config import HostConfig
from workspaces.agent.images.debian_mirror import own_debian_mirror
from workspaces.agent.network import operator_settings
from workspaces.agent.network.destinations import LINK_LOCAL, PRIVATE, Destination, destinations
from workspaces.agent.runtimes.kubernetes.manifests import Manifest, agent_key
from workspaces.protocol import kubernetes as labels

JUPYTER_PORT = 8888
DNS_PORT = 53


def sandbox_policy(config: HostConfig) -> Manifest:
    """Let only the gateway in, and let pods out to DNS, their agent, and what is public or allowed."""
    assert config.kubernetes
    cluster = config.kubernetes

    def service(component: str) -> list[dict[str, Any]]:
        namespace = {"kubernetes.io/metadata.name": cluster.namespace}
        pods = {"app.kubernetes.io/instance": cluster.release, "app.kubernetes.io/component": component}
        return [{"namespaceSelector": {"matchLabels": namespace}, "podSelector": {"matchLabels": pods}}]

    return {
        "metadata": {"name": f"{labels.RESERVED_PREFIX}pods-{agent_key(config)}"},
        "spec": {
            "podSelector": {"matchLabels": {labels.AGENT: agent_key(config)}},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": service("gateway"), "ports": [{"port": JUPYTER_PORT}]}],
            "egress": [
                {"ports": [{"port": DNS_PORT, "protocol": protocol} for protocol in ("UDP", "TCP")]},
                {"to": service("agent"), "ports": [{"port": cluster.link_port}]},
                {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": [LINK_LOCAL, *PRIVATE]}}]},
                *(
                    {
                        "to": [{"ipBlock": {"cidr": str(each.network)}}],
                        "ports": [{"port": each.port}] if each.port else [],
                    }
                    for each in _allowed(config)
                ),
            ],
        },
    }


def team_policy(team: str, owner: Manifest) -> Manifest:
    """Let the pods of one team reach each other, on any port."""
    members = {"matchLabels": {labels.TEAM: team}}
    return {
        "metadata": {"name": f"{labels.RESERVED_PREFIX}team-{team}", "ownerReferences": [owner]},
        "spec": {
            "podSelector": members,
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": [{"podSelector": members}]}],
            "egress": [{"to": [{"podSelector": members}]}],
        },
    }


def _allowed(config: HostConfig) -> list[Destination]:
    found: set[Destination] = set()
    mirror = config.debian_mirror or own_debian_mirror()
    for entry in (*config.sandbox_allow, *operator_settings.service_urls(), mirror):
        with suppress(ValueError):  # a name that has no address now may have one at the next check
            found |= set(destinations(entry))
    return sorted(each for each in found if not each.network.is_global and not each.network.is_link_local)
