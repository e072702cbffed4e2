"""Tar files on the client's own disk. What a sandbox sends is not trusted to stay in its folder."""

import os
import shutil
import signal
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path
from typing import IO

from workspaces import archives
from workspaces.errors import Conflict, Refusal


def clean_up_on_signals() -> None:
    """Have a `kill` or a closed terminal end the command as Ctrl-C does, with its drafts removed."""
    for farewell in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(farewell) is not signal.SIG_IGN:  # as under nohup
            signal.signal(farewell, lambda number, frame: sys.exit(128 + number))


def pack(source: Path, name: str, file: IO[bytes]) -> list[str]:
    """Write a file or a folder into an archive, as `name`. Returns a warning for each that is not whole."""
    with archives.create(file) as packer:
        packer.add(source, name)
    file.seek(0)
    return [
        *(f"Left out {each}." for each in packer.left_out),
        *(f"{each} changed while it was read. Copy it again once it is finished." for each in packer.changed),
    ]


def unpack_as(file: IO[bytes], target: Path) -> None:
    """The archive's one file or folder becomes `target`. As with cp, folders merge and files are replaced.

    If `target` is a link, it is followed. Links below it are not, as an earlier archive may have made them.
    """
    file.seek(0)
    target = Path(os.path.realpath(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".podbay-") as aside:
        try:
            with archives.open_stream(file) as tar:
                archives.unpack(tar, Path(aside), keep_owners=False)
            [top] = Path(aside).iterdir()
            if top.is_symlink():  # the next copy would follow it
                raise ValueError("it is only a link")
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
        if all(path.is_file() and not path.is_symlink() for path in (source, target)):
            with source.open("rb") as file:
                os.fsync(file.fileno())  # or a power cut could leave neither content
            shutil.copymode(target, source)
        source.replace(target)
