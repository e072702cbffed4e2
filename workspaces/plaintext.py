"""Where a password or a token may be sent without TLS: within this machine, and to hosts that are named."""

import ipaddress
import os

SETTING = "PODBAY_PLAINTEXT_HOSTS"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_allowed(host: str) -> bool:
    named = os.environ.get(SETTING, "").lower().replace(",", " ").split()
    return is_loopback(host) or host.lower() in named


def remedy(host: str, secure_way: str) -> str:
    """What to do about a host that is not allowed, as a sentence with no full stop."""
    return f"{secure_way}, or, if you trust the network to {host}, add {host} to {SETTING}"
