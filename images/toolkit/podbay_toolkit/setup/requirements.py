"""Reads requirements files as people really save them, into lines that pip can be given one by one."""

import codecs
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

MAX_BYTES = 2**20
MAX_FILES = 100

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]
_COMMENT = re.compile(r"(^|\s)#.*")
_NAMES_A_FILE = re.compile(
    r"""(?:-([rcf])\s*|--(r)equirement[=\s]+|--(c)onstraint[=\s]+|--(f)ind-links[=\s]+)["']?(.+?)["']?"""
)
_LOCAL_ADDRESS = re.compile(r"(?:^|[\s@=])file://(?:localhost)?(/[^\s;#]*)")
_UBUNTUS_PHANTOM = re.compile(r"pkg[-_]resources\s*==\s*0\.0\.0")


@dataclass(frozen=True)
class Line:
    file: Path
    number: int
    text: str  # with no comment, and joined with the lines that continue it
    is_constraint: bool = False

    @property
    def is_option(self) -> bool:
        """It changes how the others are installed."""
        return self.is_constraint or (self.text.startswith("-") and not re.match(r"-e|--editable", self.text))

    @property
    def is_for_another_machine(self) -> bool:
        """As `pip freeze` writes under conda and on old Ubuntu."""
        local = _LOCAL_ADDRESS.search(self.text)
        is_absent = local and "${" not in local[1] and not os.path.exists(unquote(local[1]))
        return bool(is_absent or _UBUNTUS_PHANTOM.fullmatch(self.text))


def decode(content: bytes) -> str:
    """The text of a file in any ordinary encoding, with plain line endings and spaces."""
    text = content.decode(_encoding(content), "replace").replace("\u00a0", " ")
    return "".join(f"{line}\n" for line in re.sub("[\ufeff\u200b\0]", "", text).splitlines())


def read(
    file: Path, *, is_constraint: bool = False, seen: set[tuple[Path, bool]] | None = None
) -> list[Line]:
    """With the files that it includes written out. One that cannot be read is left for pip to complain of."""
    seen = set() if seen is None else seen
    seen.add((file.resolve(), is_constraint))
    lines = []
    for number, text in _logical_lines(decode(file.read_bytes())):
        if (found := _NAMES_A_FILE.fullmatch(text)) and "://" not in text:
            kind, path = "".join(filter(None, found.groups()[:4])), file.parent / found[5]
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
    """Each with the number of the line on which it begins."""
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
