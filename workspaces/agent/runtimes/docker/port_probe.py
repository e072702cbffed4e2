"""Tries the way from the gateway to a sandbox. An agent is on the gateway's machine, or its network."""

import ipaddress
import socket
from pathlib import Path

import psutil

from workspaces.agent.errors import Finding

GREETING = b"podbay"
PROBE_SECONDS = 10


def probe(address: str, port: int, seconds: float = PROBE_SECONDS) -> Finding | None:
    """Connect, and say what is wrong unless `GREETING` arrives.

    Docker's proxy accepts with no server behind it.
    """
    try:
        with socket.create_connection((address, port), seconds) as connection:
            if connection.recv(len(GREETING)) == GREETING:
                return None
        cause = "no answer"
    except OSError as error:
        cause = error.strerror or "timed out"
    text = f"A sandbox's port at {address} cannot be reached ({cause}), so sessions would answer 502."
    return Finding("error", text, _remedy(address, port))


def _remedy(address: str, port: int) -> str:
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as route:
            route.connect((address, port))  # sends nothing, but picks the address to send from
            own, target = route.getsockname()[0], route.getpeername()[0]
    except OSError:
        return "Set PODBAY_HOST_ADDRESS to an address of this machine that the gateway can reach."
    interfaces = (each for addresses in psutil.net_if_addrs().values() for each in addresses)
    mask = next((each.netmask for each in interfaces if each.address == own), None) or "32"
    source = ipaddress.IPv4Network(f"{own}/{mask}", strict=False)
    ports = ":".join(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    return (
        "If the machine has a firewall, let the gateway in, with "
        f"`ufw allow proto tcp from {source} to {target} port {ports}` or "
        f"`iptables -I INPUT -p tcp -s {source} -d {target} --dport {ports} -j ACCEPT`; "
        "otherwise check PODBAY_HOST_ADDRESS."
    )
