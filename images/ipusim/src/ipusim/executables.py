"""Executables on disk, exported or cached: a zip of one JSON document and raw arrays. Never a pickle."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ipusim
from ipusim.errors import ExecutableError

# Raise this when a document gains something that earlier versions cannot run. Earlier formats stay readable.
FORMAT_NUMBER = 2
FORMAT = f"ipusim {ipusim.__version__}, SDK {ipusim.SDK_VERSION}, format {FORMAT_NUMBER}"


@dataclass
class Archive:
    document: dict[str, Any]
    arrays: list[bytes] = field(default_factory=list)

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([FORMAT, self.document], sort_keys=True).encode())
        for array in self.arrays:
            digest.update(array)
        return digest.hexdigest()[:32]


def write(path: Path, archive: Archive) -> None:
    """Replace `path` in one step, so that a reader or a crash never meets half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with zipfile.ZipFile(partial, "w") as file:
            file.writestr("format", FORMAT)
            file.writestr("document.json", json.dumps(archive.document), zipfile.ZIP_DEFLATED)
            for index, array in enumerate(archive.arrays):
                file.writestr(f"arrays/{index}", array)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> Archive:
    remedy = "Compile and export the model again."
    try:
        with zipfile.ZipFile(path) as file:
            written_by = file.read("format").decode()
            if int(written_by.rpartition(" format ")[2]) > FORMAT_NUMBER:
                raise ExecutableError(
                    f"{path} was made by {written_by}, and this is {FORMAT}. "
                    "Upgrade the simulator, or export the model again with this one."
                )
            count = sum(name.startswith("arrays/") for name in file.namelist())
            arrays = [file.read(f"arrays/{index}") for index in range(count)]
            return Archive(json.loads(file.read("document.json")), arrays)
    except OSError as error:
        raise ExecutableError(f"Cannot read the executable {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
        raise ExecutableError(
            f"{path} is damaged, or is not one of the simulator's executables. {remedy}"
        ) from None


class CacheEntry:
    """The place in a cache folder for whatever is compiled from `source`."""

    def __init__(self, folder: str, source: Archive) -> None:
        self.path = Path(folder).expanduser() / f"{source.digest()}.popef"

    def load(self) -> Archive | None:
        try:
            return read(self.path)
        except ExecutableError:
            return None

    def store(self, archive: Archive) -> None:
        write(self.path, archive)
