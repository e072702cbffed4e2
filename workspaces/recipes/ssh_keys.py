"""SSH public keys and lists of known hosts, as people paste them."""

import base64
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from workspaces.errors import Invalid

if TYPE_CHECKING:
    from asyncssh import SSHKey
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

MAX_KEY_LENGTH = 16_000
MAX_KNOWN_HOSTS_LENGTH = 64_000
LEAST_RSA_BITS = 2048

_PRIVATE = re.compile(r"PRIVATE\s+KEY|PuTTY-User-Key-File|b3BlbnNzaC1rZXktdjE", re.IGNORECASE)
_INVISIBLE = re.compile("[\ufeff\u200b-\u200d\u00ad]")
_START_OF_KEY = re.compile(r"(?<![A-Za-z0-9+/])AAAA[B-K][A-Za-z0-9+/]{7}")  # its type, in base64
_HOST_PATTERNS = re.compile(r"[\w.:,*?!\[\]|+/=-]+", re.ASCII)
_MAKE_ONE = "Make one with ssh-keygen -t ed25519, and paste ~/.ssh/id_ed25519.pub."


@dataclass(frozen=True)
class PublicKey:
    """A key that may sign a person in."""

    fingerprint: str  # as ssh-keygen -l prints it
    algorithm: str
    comment: str


def read_public_key(text: str) -> PublicKey:
    """Read one public key in OpenSSH's, PuTTY's or PEM form, even if a mail or a terminal has wrapped it."""
    _refuse_private(text, "key")
    if len(text) > MAX_KEY_LENGTH:
        raise _bad_key(f"That is over {MAX_KEY_LENGTH:,} characters, so it is not one key.", _MAKE_ONE)
    text = "\n".join(" ".join(line.split()) for line in _INVISIBLE.sub("", text).strip().splitlines())
    if len(re.findall(r"(?:^|\s)(?:ssh|ecdsa|sk)-\S+\s+AAAA", text)) > 1 or text.count("BEGIN ") > 1:
        raise _bad_key("That is more than one key.", "Add each by itself.")
    key = _import_one_line(text) or _import(text)
    if key is None:
        cause = "a certificate" if "-cert-v01@" in text else "not a whole public key"
        raise _bad_key(f"That is {cause}.", "Paste all of a .pub file, such as ~/.ssh/id_ed25519.pub.")
    algorithm = key.get_algorithm()
    if algorithm == "ssh-dss" or (algorithm == "ssh-rsa" and _rsa_bits(key) < LEAST_RSA_BITS):
        raise _bad_key(f"That key is too weak: it is DSA, or RSA of under {LEAST_RSA_BITS} bits.", _MAKE_ONE)
    comment = (key.get_comment_bytes() or b"").decode(errors="replace")
    return PublicKey(key.get_fingerprint(), algorithm, comment)


def read_known_hosts(text: str) -> str:
    """Check lines of a known_hosts file, as ssh-keyscan prints them, and give them without comments."""
    _refuse_private(text, "known_hosts")
    remedy = "Each line is a server, a key's type and the key, as ssh-keyscan SERVER prints them."
    if len(text) > MAX_KNOWN_HOSTS_LENGTH:
        detail = f"The known hosts are over {MAX_KNOWN_HOSTS_LENGTH:,} characters long."
        raise Invalid("invalid_known_hosts", detail, "Keep only the Git servers.", field="known_hosts")
    kept = ""
    for number, line in enumerate(_INVISIBLE.sub("", text).splitlines(), 1):
        words = line.split()
        if not words or words[0].startswith("#"):
            continue
        marker = [words.pop(0)] if words[0] in ("@cert-authority", "@revoked") else []
        if len(words) < 3 or not _HOST_PATTERNS.fullmatch(words[0]) or not _import(" ".join(words[1:3])):
            detail = f"Line {number} of the known hosts is not a server and its key."
            raise Invalid("invalid_known_hosts", detail, remedy, field="known_hosts")
        kept += " ".join([*marker, *words[:3]]) + "\n"
    return kept


def holds_private_key(text: str) -> bool:
    """Say whether some of this is a private key, in OpenSSH's, PuTTY's or PEM form."""
    return bool(_PRIVATE.search(text))


def _import_one_line(text: str) -> "SSHKey | None":
    """Read OpenSSH's form from its base64 on. What precedes that may be missing, or be a shell's prompt."""
    if "BEGIN " in text or not (start := _START_OF_KEY.search(text)):
        return None
    from asyncssh import KeyImportError
    from asyncssh.public_key import decode_ssh_public_key

    words = text[start.start() :].rstrip("\"'`”’").split()
    for count in range(1, len(words) + 1):  # a key says itself how long it is, so the rest is its comment
        try:
            key = decode_ssh_public_key(base64.b64decode("".join(words[:count]), validate=True))
        except (ValueError, KeyImportError):
            continue
        key.set_comment(" ".join(words[count:]).encode(errors="replace"))
        return key
    return None


def _import(text: str) -> "SSHKey | None":
    import asyncssh  # here, so that no other request pays for it

    try:
        return asyncssh.import_public_key(text.encode(errors="replace") + b"\n")
    except ValueError:
        return None


def _rsa_bits(key: "SSHKey") -> int:
    return cast("RSAPublicKey", key.pyca_key).key_size


def _refuse_private(text: str, field: str) -> None:
    if holds_private_key(text):
        raise Invalid(
            "private_key",
            "That is a private key, and it was not stored.",
            "Keep it to yourself. Its public half is in the file beside it whose name ends in .pub.",
            field=field,
        )


def _bad_key(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_key", detail, remedy, field="key")
