"""The iptables rules of one sandbox network. They match only packets that come from its bridge."""

from workspaces.agent.network.destinations import LINK_LOCAL, PRIVATE, Destination

BRIDGE_PREFIX = "podbay-"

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


def matches(destination: Destination) -> list[str]:
    """Match packets by their present and original address, as a published port is rewritten first."""
    network, port = destination.network, destination.port
    now, sent = f"-d {network}", f"-m conntrack --ctorigdst {network}"
    if port:
        return [f"{now} -p tcp --dport {port}", f"-p tcp {sent} --ctorigdstport {port}"]
    return [now, sent]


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
        *(f"{match} {refuse}" for each in protected for match in matches(each)),
        *(f"{match} -j RETURN" for each in allowed for match in matches(each)),
        f"-m addrtype --dst-type LOCAL {refuse}",
        *(f"-d {network} {refuse}" for network in PRIVATE),
    ]
    return "\n".join(["*filter", f":{bridge} - [0:0]", *(f"-A {bridge} {rule}" for rule in chain), "COMMIT"])
