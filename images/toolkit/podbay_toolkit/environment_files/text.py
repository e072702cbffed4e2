"""Reads a repository's small text files as people really save them, and says where one is broken."""

import json
import math
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

MAX_BYTES = 2**20

# The last one fits any bytes, and leaves ASCII as it is.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


class BrokenFile(Exception):
    """A file cannot be used. `line` is 0 if no one line is at fault."""

    def __init__(self, file: Path, line: int, cause: str) -> None:
        super().__init__(cause)
        self.file, self.line, self.cause = file, line, cause


def decode(content: bytes) -> str:
    """Turn a file in any ordinary encoding into text, with plain line endings and spaces."""
    # A list of packages is no prose. With next to no sample to judge, the first encoding that fits it wins.
    found = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=math.inf
    )
    text = str(found.best()).replace("\u00a0", " ")
    return "".join(f"{line}\n" for line in re.sub("[\ufeff\u200b\0]", "", text).splitlines())


def read_text(file: Path) -> str:
    """Read a file of up to `MAX_BYTES`. A lock file may have ten times that."""
    limit = MAX_BYTES * (10 if file.suffix == ".lock" else 1)
    try:
        if file.stat().st_size > limit:
            raise BrokenFile(file, 0, f"it is over {limit >> 20} MiB")
        return decode(file.read_bytes())
    except OSError as error:
        raise BrokenFile(file, 0, error.strerror or "it cannot be read") from error


def parse_toml(file: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        raise BrokenFile(file, int(line[1]) if line else text.count("\n"), cause) from error


def parse_json(file: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise BrokenFile(file, error.lineno, error.msg) from error


def line_of(text: str, word: str) -> int:
    """Find the line that has a word as a key, or else anywhere. TOML's and JSON's readers do not say."""
    quoted = re.escape(word)
    found = re.search(rf"""(?m)^[ \t"']*{quoted}["']?\s*[=:]""", text) or re.search(quoted, text)
    return text.count("\n", 0, found.start()) + 1 if found else 0


@contextmanager
def expecting(file: Path, text: str, key: str, what: str) -> Iterator[None]:
    """Blame the file if the block fails on the value of `key`, which should be `what`."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BrokenFile(file, line_of(text, key), f"{key} must be {what}") from error
