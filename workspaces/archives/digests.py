"""The digest of a tree, by which two hosts know that they have the same files. No symlink is followed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from workspaces.archives import sparse


def tree_digest(root: Path) -> str:
    """Hash a tree's names, kinds, permissions, contents and link targets."""
    total = hashlib.sha256()
    for name, status in _walk(root):
        content = b""
        if stat.S_ISLNK(status.st_mode):
            content = os.fsencode(os.readlink(root / name))
        elif stat.S_ISREG(status.st_mode):
            content = _file_digest(root / name, status.st_size)
        mode = stat.S_IFMT(status.st_mode) | status.st_mode & 0o777
        total.update(b"%s\0%o\0%d\0%s" % (os.fsencode(name), mode, len(content), content))
    return total.hexdigest()


def _file_digest(path: Path, size: int) -> bytes:
    """Hash a file without reading its holes. Zeros count the same, as a hole or written out."""
    digest, unread = hashlib.sha256(b"%d\0" % size), 0
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        for start, length in sparse.data_extents(file.fileno(), size):
            first = max(unread, start - start % sparse.BLOCK_BYTES)
            for offset in range(first, start + length, sparse.BLOCK_BYTES):
                block = os.pread(file.fileno(), sparse.BLOCK_BYTES, offset)
                unread = offset + sparse.BLOCK_BYTES
                if not sparse.is_all_zeros(block):
                    digest.update(b"%d\0%s" % (offset, block))
    return digest.digest()


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Walk in a fixed order, each folder before its content.

    Sockets and pipes hold no data, and are left out.
    """
    pending = sorted(os.listdir(root), reverse=True)
    while pending:
        name = pending.pop()
        status = os.lstat(root / name)
        if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
            yield name, status
        if stat.S_ISDIR(status.st_mode):
            pending += (f"{name}/{child}" for child in sorted(os.listdir(root / name), reverse=True))
