"""Encryption of secrets at rest, under a key that is derived from the installation's secret key."""

import base64
import json

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


def seal(content: dict[str, str]) -> str:
    return _cipher().encrypt(json.dumps(content).encode()).decode()


def unseal(sealed: str) -> dict[str, str] | None:
    """Decrypt what `seal` gave, or give None if it was sealed under another secret key."""
    try:
        return json.loads(_cipher().decrypt(sealed))
    except InvalidToken:
        return None


def _cipher() -> Fernet:
    key = salted_hmac("podbay.secrets", "fernet", algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))
