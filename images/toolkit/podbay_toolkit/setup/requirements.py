"""Reads requirements files as people really save them."""

import codecs
import re
from pathlib import Path

MAX_BYTES = 2**20

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]
_INCLUDE = re.compile(r"\s*(?:-[rc]\s*|--(?:requirement|constraint)[=\s]+)(\S+)")


def decode(content: bytes) -> str:
    """The text of a file in any ordinary encoding, with plain line endings."""
    return "".join(f"{line}\n" for line in content.decode(_encoding(content), "replace").splitlines())


def pip_can_read(content: bytes) -> bool:
    """pip knows byte order marks and UTF-8."""
    return _encoding(content) not in ("utf-16-le", "utf-16-be", "cp1252")


def full_text(file: Path, seen: set[Path] | None = None) -> str:
    """The file and those that it includes: while this is the same, there is nothing new to install."""
    seen = set() if seen is None else seen
    if not file.is_file() or file.resolve() in seen or file.stat().st_size > MAX_BYTES:
        return ""
    seen.add(file.resolve())
    text = decode(file.read_bytes())
    included = (found[1] for line in text.splitlines() if (found := _INCLUDE.match(line)))
    return text + "".join(full_text(file.parent / name, seen) for name in included)


def _encoding(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    if b"\0" in content[:2]:
        return "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        content.decode()
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
