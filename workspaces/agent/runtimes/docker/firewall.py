"""The iptables rules of one sandbox network. They match only packets that come from its bridge."""

import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

BRIDGE_PREFIX = "podbay-"
LINK_LOCAL = "169.254.0.0/16"
PRIVATE = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
DEFAULT_PORTS = {"http": 80, "https": 443, "redis": 6379, "rediss": 6379}

# Runs in a short-lived container on the host's network. A chain is named after its bridge, and goes with it.
SCRIPT = f"""
set -e
for tables in iptables-nft iptables-legacy ""; do $tables -w -S DOCKER-USER >/dev/null 2>&1 && break; done
[ -n "$tables" ] || {{ echo "the engine keeps no DOCKER-USER chain in iptables"; exit 1; }}
for old in $($tables -w -S 2>/dev/null | sed -n 's/^-N \\({BRIDGE_PREFIX}[0-9a-f]\\{{8\\}}\\)$/\\1/p'); do
    if grep -q "^ *$old:" /proc/net/dev; then continue; fi
    for hook in DOCKER-USER INPUT; do $tables -w -D $hook -i $old -j $old 2>/dev/null || true; done
    {{ $tables -w -F $old && $tables -w -X $old; }} 2>/dev/null || true
done
[ -n "$BRIDGE" ] || exit 0
printf '%s\\n' "$RULES" | $tables-restore -w --noflush
for hook in DOCKER-USER INPUT; do
    $tables -w -C $hook -i $BRIDGE -j $BRIDGE 2>/dev/null || $tables -w -I $hook -i $BRIDGE -j $BRIDGE
done
"""


@dataclass(frozen=True, order=True)
class Destination:
    """Addresses, and perhaps one TCP port on them."""

    network: ipaddress.IPv4Network
    port: int = 0  # any

    def matches(self) -> list[str]:
        """Match packets by their present and original address, as a published port is rewritten first."""
        now, sent = f"-d {self.network}", f"-m conntrack --ctorigdst {self.network}"
        if self.port:
            return [f"{now} -p tcp --dport {self.port}", f"-p tcp {sent} --ctorigdstport {self.port}"]
        return [now, sent]


def destinations(entry: str) -> list[Destination]:
    """Resolve a URL, `host`, `host:port` or CIDR block, or raise ValueError."""
    if "://" not in entry and "/" in entry:
        return [Destination(ipaddress.IPv4Network(entry, strict=False))]
    parts = urlsplit(entry if "://" in entry else f"//{entry}")
    port = parts.port or DEFAULT_PORTS.get(parts.scheme, 0)
    if not parts.hostname:
        raise ValueError("it names no host")
    try:
        found = socket.getaddrinfo(parts.hostname, None, socket.AF_INET, socket.SOCK_STREAM)
    except OSError as error:
        raise ValueError(f"{parts.hostname} has no IPv4 address") from error
    return sorted({Destination(ipaddress.IPv4Network(each[4][0]), port) for each in found})


def rules(bridge: str, allowed: list[Destination], protected: list[Destination]) -> str:
    """Write the rules for iptables-restore, which swaps the chain's rules in one step.

    They only ever refuse: what they let pass still meets the rest of the machine's firewall.
    """
    refuse = "-j REJECT --reject-with icmp-admin-prohibited"
    chain = [
        "-m conntrack --ctstate RELATED,ESTABLISHED -j RETURN",  # replies to the gateway
        f"-o {bridge} {refuse}",
        "-p udp --dport 53 -j RETURN",
        "-p tcp --dport 53 -j RETURN",
        f"-d {LINK_LOCAL} {refuse}",
        *(f"{match} {refuse}" for each in protected for match in each.matches()),
        *(f"{match} -j RETURN" for each in allowed for match in each.matches()),
        f"-m addrtype --dst-type LOCAL {refuse}",
        *(f"-d {network} {refuse}" for network in PRIVATE),
    ]
    return "\n".join(["*filter", f":{bridge} - [0:0]", *(f"-A {bridge} {rule}" for rule in chain), "COMMIT"])
