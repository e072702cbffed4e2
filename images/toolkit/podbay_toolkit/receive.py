"""The sandbox's end of `podbay cp`: unpacks a tar stream, and replaces each file only once it is whole.

Usage: podbay-receive FOLDER < ARCHIVE
"""

import os
import signal
import sys
import tarfile
from pathlib import Path
from typing import IO

from podbay_toolkit.drafts import Draft, draft_name

BLOCK_BYTES = 2**16


def unpack(archive: tarfile.TarFile, folder: Path) -> None:
    """As with cp, folders merge, files are replaced, and a link that is in a file's place is followed."""
    folder.mkdir(parents=True, exist_ok=True)
    new_folders = []
    for member in archive:
        path = folder / member.name
        if member.isdir():
            if not path.is_dir():
                path.mkdir()
                new_folders.append(member)
        elif member.issym():
            (link := draft_name(path.parent)).symlink_to(member.linkname)
            try:
                link.replace(path)
            finally:
                link.unlink(missing_ok=True)
        elif member.islnk():
            with (folder / member.linkname).open("rb") as content:
                _write(content, path, member)
        elif stream := archive.extractfile(member):
            _write(stream, path, member)
    for member in reversed(new_folders):
        os.utime(folder / member.name, (member.mtime, member.mtime))
        (folder / member.name).chmod(member.mode)


def _write(content: IO[bytes], path: Path, member: tarfile.TarInfo) -> None:
    """A file that is replaced keeps its mode. Blocks of zeros become holes."""
    with Draft(path, mode=None if path.exists() else member.mode) as draft:
        while block := content.read(BLOCK_BYTES):
            if block.count(0) == len(block):
                draft.file.seek(len(block), os.SEEK_CUR)
            else:
                draft.file.write(block)
        draft.file.truncate()
        draft.commit(modified=member.mtime)


def main(folder: str) -> str | None:
    for farewell in (signal.SIGHUP, signal.SIGTERM):  # so that a draft that has a name is removed
        signal.signal(farewell, lambda number, frame: sys.exit(128 + number))
    try:
        with tarfile.open(fileobj=sys.stdin.buffer, mode="r|", bufsize=BLOCK_BYTES) as archive:
            unpack(archive, Path(folder))
    except tarfile.TarError as error:
        return str(error)
    except OSError as error:
        return f"{error.filename2 or error.filename or folder}: {error.strerror}"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
