"""Jobs' names, which follow Kubernetes' rule."""

import re
import secrets

MAX_LENGTH = 53  # so that a worker's name has at most 63
NAME_RULE = (
    f"Use up to {MAX_LENGTH} lower-case letters, digits, dots and dashes, starting and ending with no dash."
)

_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_SUFFIX_LENGTH = 5
_NO_VOWELS = "bcdfghjklmnpqrstvwxz2456789"


def is_name(name: str) -> bool:
    """Say whether a job may have this name."""
    return len(name) <= MAX_LENGTH and bool(_NAME.fullmatch(name))


def generated(prefix: str) -> str:
    """Add a random suffix to a prefix, as `generateName` does."""
    suffix = "".join(secrets.choice(_NO_VOWELS) for _ in range(_SUFFIX_LENGTH))
    return prefix[: MAX_LENGTH - _SUFFIX_LENGTH] + suffix


def named_after(text: str) -> str:
    """Make up a job's name from any text, such as a notebook's file name."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    return generated(f"{'-'.join(words)[:40].rstrip('-') or 'job'}-")
