"""Random credentials, of which only a digest is stored."""

import hashlib
import secrets


def new_token(prefix: str) -> str:
    return prefix + secrets.token_urlsafe(32)


def digest(token: str) -> str:
    """Hash a token for storing. A fast hash is enough, as there are 256 random bits to guess."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
