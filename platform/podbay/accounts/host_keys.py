"""SSH host keys. They are derived from the secret key, so all gateways agree and no backup needs them."""

from uuid import UUID

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.utils.crypto import salted_hmac

from podbay.settings.config import config

JUMP_HOST = "jump host"


def private_key(owner: UUID | str) -> bytes:
    """Give the key of a workspace, or of `JUMP_HOST`, in OpenSSH's form."""
    return _derive(owner).private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())


def jump_host_line() -> str:
    """Give the jump host's line for known_hosts. It is blank if there is no jump host."""
    name, _, port = config().jump_host.partition(":")
    key = _derive(JUMP_HOST).public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    server = name if port in ("", "22") else f"[{name}]:{port}"
    return f"{server} {key}" if name else ""


def _derive(owner: UUID | str) -> Ed25519PrivateKey:
    seed = salted_hmac("podbay.ssh.host-key", str(owner), algorithm="sha256").digest()
    return Ed25519PrivateKey.from_private_bytes(seed)
