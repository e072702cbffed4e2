"""The addresses that sandboxes are kept from, and those that the operator's settings open to them."""

import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

LINK_LOCAL = "169.254.0.0/16"
PRIVATE = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
DEFAULT_PORTS = {"http": 80, "https": 443, "redis": 6379, "rediss": 6379}


@dataclass(frozen=True, order=True)
class Destination:
    """Addresses, and perhaps one TCP port on them."""

    network: ipaddress.IPv4Network
    port: int = 0  # any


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
