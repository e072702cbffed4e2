"""Tar files on the client's own disk. What a sandbox sends is not trusted to stay in its folder."""

import os
import tarfile
import tempfile
import zlib
from pathlib import Path
from typing import IO

from workspaces.errors import Conflict, Refusal
from workspaces.host import trees


def pack(source: Path, name: str, file: IO[bytes]) -> list[str]:
    """Returns what was left out."""
    with tarfile.open(fileobj=file, mode="w", format=tarfile.PAX_FORMAT) as tar:
        packer = trees.Packer(tar)
        packer.add(source, name)
    file.seek(0)
    return packer.left_out


def unpack_as(file: IO[bytes], target: Path) -> None:
    """The archive's one file or folder becomes `target`. As with cp, folders merge and files are replaced."""
    file.seek(0)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".podbay-") as aside:
        try:
            with tarfile.open(fileobj=file, mode="r|*") as tar:
                trees.unpack(tar, Path(aside), keep_owners=False)
            [top] = Path(aside).iterdir()
        except (tarfile.TarError, EOFError, ValueError, zlib.error) as error:
            raise Refusal("bad_archive", f"What arrived cannot be unpacked: {error}.", "Try again.") from None
        _merge(top, target)


def _merge(source: Path, target: Path) -> None:
    is_folder, onto_folder = (path.is_dir() and not path.is_symlink() for path in (source, target))
    if is_folder and onto_folder:
        for entry in source.iterdir():
            _merge(entry, target / entry.name)
    elif os.path.lexists(target) and is_folder != onto_folder:
        raise Conflict(
            "file_exists", f"{target} is in the way: only one of the two is a folder.", "Move it aside."
        )
    else:
        source.replace(target)
