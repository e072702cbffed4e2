"""Reads requirements files as people really save them, into lines that pip can be given one by one."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import charset_normalizer

MAX_BYTES = 2**20
MAX_FILES = 100

# The last one fits any bytes, and leaves ASCII as it is.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]

_COMMENT = re.compile(r"(^|\s)#.*")
_NAMES_A_FILE = re.compile(
    r"""(?P<option>-[rcf]\s*|--(?:requirement|constraint|find-links)[=\s]+)["']?(?P<path>.+?)["']?"""
)
_LOCAL_ADDRESS = re.compile(r"(?:^|[\s@=])file://(?:localhost)?(/[^\s;#]*)")
_UBUNTUS_PHANTOM = re.compile(r"pkg[-_]resources\s*==\s*0\.0\.0")


@dataclass(frozen=True)
class Line:
    """One line for pip, and where it came from."""

    file: Path
    number: int
    text: str  # with no comment, and joined with the lines that continue it
    is_constraint: bool = False

    @property
    def is_option(self) -> bool:
        """Whether it changes how the others are installed."""
        return self.is_constraint or (self.text.startswith("-") and not re.match(r"-e|--editable", self.text))

    @property
    def is_for_another_machine(self) -> bool:
        """Whether it is one of the local leftovers that `pip freeze` writes under conda and on old Ubuntu."""
        local = _LOCAL_ADDRESS.search(self.text)
        is_absent = local and "${" not in local[1] and not os.path.exists(unquote(local[1]))
        return bool(is_absent or _UBUNTUS_PHANTOM.fullmatch(self.text))


def decode(content: bytes) -> str:
    """Turn a file in any ordinary encoding into text, with plain line endings and spaces."""
    # A list of packages is no prose. With next to no sample to judge, the first encoding that fits it wins.
    found = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=math.inf
    )
    text = str(found.best()).replace("\u00a0", " ")
    return "".join(f"{line}\n" for line in re.sub("[\ufeff\u200b\0]", "", text).splitlines())


def read(
    file: Path, *, is_constraint: bool = False, seen: set[tuple[Path, bool]] | None = None
) -> list[Line]:
    """Read a file, with those that it includes written out. One that cannot be read is left for pip."""
    seen = set() if seen is None else seen
    seen.add((file.resolve(), is_constraint))
    lines = []
    for number, text in _logical_lines(decode(file.read_bytes())):
        if (found := _NAMES_A_FILE.fullmatch(text)) and "://" not in text:
            kind = found["option"].lstrip("-")[0]  # each long option begins with its short one
            path = file.parent / found["path"]
            if kind != "f" and _is_readable(path) and len(seen) < MAX_FILES:
                if (path.resolve(), kind == "c") not in seen:
                    lines += read(path, is_constraint=kind == "c", seen=seen)
                continue
            if os.path.exists(path):
                text = f'-{kind} "{path}"'  # it was relative to this file, and pip gets another
        lines.append(Line(file, number, text, is_constraint))
    return lines


def _is_readable(file: Path) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK) and file.stat().st_size <= MAX_BYTES


def _logical_lines(text: str) -> list[tuple[int, str]]:
    """Join continued lines and drop comments. Each comes with the number of the line on which it begins."""
    found, begun, first = [], "", 0
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        first = first if begun else number
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            begun += line[:-1]
            continue
        if whole := _COMMENT.sub("", begun + line).strip():
            found.append((first, whole))
        begun = ""
    return found
