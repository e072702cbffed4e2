"""Packs folders into a tar archive. Holes and hard links are kept, and no symlink is followed.

Sandboxes may be changing a tree while it is read, so every name is opened relative to its open parent.
"""

import errno
import os
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar

from workspaces.archives import sparse
from workspaces.archives.streams import reader

MAX_DEPTH = 200
MAX_PATH_BYTES = 3500  # so that it fits Linux's 4096 below the folder into which it is restored
MIN_HOLE_BYTES = 2**20  # a file with less is packed plainly, so that every tool can unpack it
MAX_UNSEEN_HOLE_BYTES = 8 * 2**30  # on a file system that does not say where they are
_KINDS = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFREG: tarfile.REGTYPE, stat.S_IFLNK: tarfile.SYMTYPE}
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY

Member = TypeVar("Member", bound=tarfile.TarInfo)


class _LeftOut(Exception):
    pass


@dataclass
class Packer:
    archive: tarfile.TarFile
    left_out: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    _first_names: dict[tuple[int, int], str] = field(default_factory=dict)  # of files that have several

    def add(self, root: Path, name: str) -> None:
        """`root` itself is trusted, so it may be a symlink, and it must be readable."""
        with _closing(os.open(root, os.O_RDONLY)) as descriptor:
            self._add_open(descriptor, name)

    def add_contents(self, root: Path) -> None:
        """Add what a folder holds, at the archive's top."""
        with _closing(os.open(root, os.O_RDONLY)) as descriptor:
            for leaf in sorted(os.listdir(descriptor)):
                self._add_entry(descriptor, leaf, leaf)

    def _add_entry(self, parent: int, leaf: str, name: str) -> None:
        try:
            if name.count("/") > MAX_DEPTH or len(os.fsencode(name)) > MAX_PATH_BYTES:
                raise _LeftOut("it lies too deep")
            status = os.lstat(leaf, dir_fd=parent)
            target = os.readlink(leaf, dir_fd=parent) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_IFMT(status.st_mode) not in _KINDS:  # sockets and pipes hold no data
                return
            descriptor = os.open(leaf, _OPEN, dir_fd=parent) if target is None else None
        except (_LeftOut, PermissionError) as error:
            self.left_out.append(f"{name}: {getattr(error, 'strerror', error)}")
            return
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ELOOP, errno.EINVAL, errno.ENXIO):
                raise
            self.changed.append(name)  # removed or replaced just now
            return
        if descriptor is None:
            link = _member(name, status, tarfile.TarInfo)
            link.linkname = target or ""
            self.archive.addfile(link)
        else:
            with _closing(descriptor):
                self._add_open(descriptor, name)

    def _add_open(self, descriptor: int, name: str) -> None:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self.archive.addfile(_member(name, status, tarfile.TarInfo))
            for leaf in sorted(os.listdir(descriptor)):
                self._add_entry(descriptor, leaf, f"{name}/{leaf}")
        elif stat.S_ISREG(status.st_mode):
            self._add_file(descriptor, name, status)
            if os.fstat(descriptor).st_mtime_ns != status.st_mtime_ns:
                self.changed.append(name)
        self.archive.members.clear()  # type: ignore[attr-defined]  # or it grows with the tree

    def _add_file(self, descriptor: int, name: str, status: os.stat_result) -> None:
        member, inode = _member(name, status, tarfile.TarInfo), (status.st_dev, status.st_ino)
        if status.st_nlink > 1 and inode in self._first_names:
            member.type, member.linkname = tarfile.LNKTYPE, self._first_names[inode]
            self.archive.addfile(member)
            return
        extents, extent_map = [(0, status.st_size)], b""
        if status.st_size - 512 * status.st_blocks >= MIN_HOLE_BYTES:
            extents = sparse.data_extents(descriptor, status.st_size)
        data_bytes = sum(length for _, length in extents)
        if data_bytes - 512 * status.st_blocks > MAX_UNSEEN_HOLE_BYTES:
            self.left_out.append(f"{name}: it is a huge sparse file")
            return
        if data_bytes < status.st_size:
            member = _member(name, status, sparse.SparseMember)
            member.describe(status.st_size)
            extent_map = sparse.extent_map(extents, status.st_size)
        member.size = len(extent_map) + data_bytes
        blocks = chain([extent_map], sparse.read_extents(descriptor, extents))
        self.archive.addfile(member, reader(blocks))
        if status.st_nlink > 1:
            self._first_names[inode] = name


def _member(name: str, status: os.stat_result, kind: type[Member]) -> Member:
    member = kind(name)
    member.type = _KINDS[stat.S_IFMT(status.st_mode)]
    member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
    member.uid, member.gid = status.st_uid, status.st_gid
    return member


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
