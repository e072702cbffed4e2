"""Names and other one-line texts. They are for display only, and never become identifiers."""

import re
import unicodedata
from pathlib import PurePosixPath

from workspaces.errors import Invalid

MAX_NAME_LENGTH = 100
MAX_PATH_LENGTH = 500
_UNPRINTABLE = {"Cc", "Cs", "Zl", "Zp"}
# Embeddings, overrides and isolates. They reorder what follows them, even beyond the text that holds them.
_DIRECTION_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")
_PASTED_BLANKS = " \t\r\n\u00a0\u200b\ufeff"


def read_line(text: str, *, field: str, limit: int) -> str:
    """Trim one line of text, and raise `Invalid` if it is too long or has control characters."""
    what = field.replace("_", " ")
    text = text.strip(_PASTED_BLANKS)
    if len(text) > limit:
        raise Invalid(
            f"invalid_{field}",
            f"The {what} is {len(text):,} characters long.",
            f"Use at most {limit:,}.",
            field=field,
        )
    if any(unicodedata.category(character) in _UNPRINTABLE for character in text):
        raise Invalid(
            f"invalid_{field}",
            f"The {what} holds a line break or another control character.",
            "Write it on one line.",
            field=field,
        )
    if control := _DIRECTION_CONTROL.search(text):
        raise Invalid(
            f"invalid_{field}",
            f"The {what} holds U+{ord(control[0]):04X}, an invisible character that reorders text.",
            "Type it again, instead of pasting it.",
            field=field,
        )
    return text


def read_name(text: str) -> str:
    """Check and normalise a name, which must not be empty."""
    name = unicodedata.normalize("NFC", read_line(text, field="name", limit=MAX_NAME_LENGTH)).strip()
    if not name:
        raise Invalid("invalid_name", "The name is empty.", "Type any name you like.", field="name")
    return name


def read_path(text: str, *, field: str, example: str) -> str:
    """Read the path of a file in a workspace, from its top. Blank stays blank."""
    text = read_line(text, field=field, limit=MAX_PATH_LENGTH)
    if not text:
        return ""
    path = PurePosixPath(text.replace("\\", "/").removeprefix("/notebooks/"))
    if path.is_absolute() or ".." in path.parts or not path.parts or "://" in text:
        raise Invalid(
            f"invalid_{field}",
            f"“{text}” is not a file inside the repository.",
            f"Write its path from the top of the repository, as in {example}.",
            field=field,
        )
    return str(path)
