"""Reads one file, or lists one folder, in a tree that a sandbox may be changing. It follows no symlink."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from heapq import nsmallest
from pathlib import Path

from workspaces.agent.volumes.base import Upload
from workspaces.protocol import MAX_LISTED, Found, ListedFile, Listing

BLOCK_BYTES = 2**20
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.ENXIO)
_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def send_path(top: Path, path: str, max_bytes: int | None, upload: Upload) -> Found:
    """Send what is at a path below `top`, and say what that was."""
    names = [name for name in path.split("/") if name]
    if ".." in names:
        return "nothing"
    with ExitStack() as opened:
        descriptor = None
        try:
            for name in (str(top), *names):
                descriptor = os.open(name, _FLAGS, dir_fd=descriptor)
                opened.callback(os.close, descriptor)
        except OSError as error:
            if error.errno in _NOT_THERE:
                return "nothing"
            raise
        assert descriptor is not None
        facts = os.fstat(descriptor)
        if stat.S_ISDIR(facts.st_mode):
            upload(iter([_list(descriptor).model_dump_json().encode()]))
            return "folder"
        if not stat.S_ISREG(facts.st_mode):
            return "nothing"
        if max_bytes is not None and facts.st_size > max_bytes:
            return "too_large"
        upload(_blocks(descriptor, facts.st_size))
        return "file"


def _blocks(descriptor: int, length: int) -> Iterator[bytes]:
    """Read no more than the file had when it was opened, as it may grow for ever."""
    while length and (block := os.read(descriptor, min(length, BLOCK_BYTES))):
        length -= len(block)
        yield block


def _list(folder: int) -> Listing:
    count, items = 0, []

    def order(entry: os.DirEntry[str]) -> tuple[bool, str]:
        nonlocal count
        count += 1
        return not entry.is_dir(follow_symlinks=False), entry.name.casefold()

    with os.scandir(folder) as entries:
        for entry in nsmallest(MAX_LISTED, entries, key=order):
            with suppress(FileNotFoundError):  # it has just gone
                items.append(_describe(entry))
    return Listing(items=items, count=count)


def _describe(entry: os.DirEntry[str]) -> ListedFile:
    facts, is_file = entry.stat(follow_symlinks=False), entry.is_file(follow_symlinks=False)
    return ListedFile(
        name=os.fsencode(entry.name).decode(errors="replace"),
        type="file" if is_file else "folder" if entry.is_dir(follow_symlinks=False) else "other",
        size_bytes=facts.st_size if is_file else 0,
        modified_at=datetime.fromtimestamp(min(max(facts.st_mtime, 0), _LAST_TIME), UTC),
    )
