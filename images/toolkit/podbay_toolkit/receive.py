"""The sandbox's end of `podbay cp` inward: unpacks a tar stream, and replaces each file once it is whole.

Usage: podbay-receive FOLDER < ARCHIVE
"""

import errno
import os
import shutil
import signal
import sys
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from podbay_toolkit.drafts import Draft, draft_name
from workspaces import archives


def unpack(archive: tarfile.TarFile, folder: Path) -> None:
    """Unpack as cp copies: folders merge, files are replaced, and a link in a file's place is followed."""
    folder.mkdir(parents=True, exist_ok=True)
    new_folders = []
    for member in archives.safe_members(archive):
        path = folder / member.name
        if member.isdir():
            if not path.is_dir():
                path.mkdir()
                new_folders.append(member)
        elif member.issym():
            _replace_with_link(path, Path.symlink_to, member.linkname)
        elif member.islnk():
            _hard_link(folder / member.linkname, path, member)
        else:
            with _new_content(path, member) as file:
                archives.write_content(archive, member, file)
    for member in reversed(new_folders):
        os.utime(folder / member.name, (member.mtime, member.mtime))
        (folder / member.name).chmod(member.mode)


@contextmanager
def _new_content(path: Path, member: tarfile.TarInfo) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` when the block ends. One that is replaced keeps its mode."""
    with Draft(path, mode=None if path.exists() else member.mode) as draft:
        yield draft.file
        draft.commit(modified=member.mtime)


def _hard_link(original: Path, path: Path, member: tarfile.TarInfo) -> None:
    try:
        _replace_with_link(Path(os.path.realpath(path)), Path.hardlink_to, os.path.realpath(original))
    except OSError as error:
        if error.errno != errno.EXDEV:  # the two are in different mounts, such as ~ and ~/datasets
            raise
        with original.open("rb") as content, _new_content(path, member) as file:
            shutil.copyfileobj(content, file)


def _replace_with_link(path: Path, make_link: Callable[[Path, str], None], target: str) -> None:
    link = draft_name(path.parent)
    make_link(link, target)
    try:
        link.replace(path)
    finally:
        link.unlink(missing_ok=True)


def main(folder: str) -> str | None:
    """Unpack the standard input, and return what went wrong, if anything did."""
    for stop_signal in (signal.SIGHUP, signal.SIGTERM):  # so that a draft that has a name is removed
        signal.signal(stop_signal, lambda number, frame: sys.exit(128 + number))
    try:
        with archives.open_stream(sys.stdin.buffer) as archive:
            unpack(archive, Path(folder))
    except tarfile.TarError as error:
        return str(error)
    except OSError as error:
        return f"{error.filename2 or error.filename or folder}: {error.strerror}"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
