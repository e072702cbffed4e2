"""Reads requirements files as people really save them, into lines that pip can be given one by one."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from podbay_toolkit.environment_files.text import MAX_BYTES, read_text

MAX_FILES = 100

_COMMENT = re.compile(r"(^|\s)#.*")
_NAMES_A_FILE = re.compile(
    r"""(?P<option>-[rcf]\s*|--(?:requirement|constraint|find-links)[=\s]+)["']?(?P<path>.+?)["']?"""
)
_LOCAL_ADDRESS = re.compile(r"(?:^|[\s@=])file://(?:localhost)?(/[^\s;#]*)")
_RELATIVE_PATH = re.compile(r"(?P<option>(?:-e|--editable)[=\s]*)?(?P<path>\.[^\[\s]*)(?P<extras>\[.*\])?")
_UBUNTUS_PHANTOM = re.compile(r"pkg[-_]resources\s*==\s*0\.0\.0")


@dataclass(frozen=True)
class Line:
    """One line for an installer, and where it came from."""

    file: Path
    number: int
    text: str  # with no comment, and joined with the lines that continue it
    is_constraint: bool = False

    @property
    def is_option(self) -> bool:
        """Whether it changes how the others are installed."""
        return self.is_constraint or (self.text.startswith("-") and not re.match(r"-e|--editable", self.text))

    @property
    def is_local(self) -> bool:
        """Whether it installs from the workspace's own files, or may differ with a person's secrets."""
        return bool(re.search(r"""^(-e|--editable|-f)?[=\s"]*[./]|file:|\$\{""", self.text))

    @property
    def is_for_another_machine(self) -> bool:
        """Whether it is one of the local leftovers that `pip freeze` writes under conda and on old Ubuntu."""
        local = _LOCAL_ADDRESS.search(self.text)
        is_absent = local and "${" not in local[1] and not os.path.exists(unquote(local[1]))
        return bool(is_absent or _UBUNTUS_PHANTOM.fullmatch(self.text))


Seen = set[tuple[Path, bool]]


def read(file: Path, *, is_constraint: bool = False, seen: Seen | None = None) -> list[Line]:
    """Read a file, with those that it includes written out."""
    seen = set() if seen is None else seen
    seen.add((file.resolve(), is_constraint))
    lines = [Line(file, number, text, is_constraint) for number, text in logical_lines(read_text(file))]
    return write_out(lines, seen)


def write_out(lines: list[Line], seen: Seen) -> list[Line]:
    """Replace each line that includes a file with that file's. One that cannot be read is left for pip."""
    written = []
    for line in lines:
        if (found := _NAMES_A_FILE.fullmatch(line.text)) and "://" not in line.text:
            kind = found["option"].lstrip("-")[0]  # each long option begins with its short one
            path = line.file.parent / found["path"].removeprefix("file:")
            if kind != "f" and _is_readable(path) and len(seen) < MAX_FILES:
                if (path.resolve(), kind == "c") not in seen:
                    written += read(path, is_constraint=kind == "c", seen=seen)
                continue
            if os.path.exists(path):  # it was relative to this file, and pip gets another
                written.append(replace(line, text=f'-{kind} "{path}"'))
                continue
        written.append(line)
    return written


def from_own_folder(line: Line) -> Line:
    """Take a relative path from the folder of the line's file. pip would take it from the top."""
    if not (found := _RELATIVE_PATH.fullmatch(line.text)):
        return line
    address = Path(os.path.normpath(line.file.parent / found["path"])).as_uri()
    return replace(line, text=f"{'-e ' if found['option'] else ''}{address}{found['extras'] or ''}")


def _is_readable(file: Path) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK) and file.stat().st_size <= MAX_BYTES


def logical_lines(text: str) -> list[tuple[int, str]]:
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
