"""Packs folders into a tar archive. Holes and hard links are kept, and no symlink is followed.

Sandboxes may be changing a tree while it is read, so every name is opened relative to its open parent.
"""

import errno
import gzip
import os
import stat
import tarfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, TypeVar

from workspaces.archives import sparse
from workspaces.archives.streams import reader

MAX_DEPTH = 200
MAX_PATH_BYTES = 3500  # so that it fits Linux's 4096 below the folder into which it is restored
MIN_HOLE_BYTES = 2**20  # a file with less is packed plainly, so that every tool can unpack it
MAX_UNSEEN_HOLE_BYTES = 8 * 2**30  # on a file system that does not say where they are
STREAM_BLOCK_BYTES = 2**20
_KINDS = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFREG: tarfile.REGTYPE, stat.S_IFLNK: tarfile.SYMTYPE}
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY

Member = TypeVar("Member", bound=tarfile.TarInfo)


class _TooDeep(Exception):
    pass


@dataclass
class Packer:
    """Adds trees to an archive, and lists the files that it left out or that changed while it read them."""

    archive: tarfile.TarFile
    left_out: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    _first_names: dict[tuple[int, int], str] = field(default_factory=dict)  # of files that have several

    def add(self, root: Path, name: str) -> None:
        """Add a file or a folder as `name`.

        `root` itself is trusted: it may be a symlink, and must be readable.
        """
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
                raise _TooDeep("it lies too deep")
            status = os.lstat(leaf, dir_fd=parent)
            target = os.readlink(leaf, dir_fd=parent) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_IFMT(status.st_mode) not in _KINDS:  # sockets and pipes hold no data
                return
            descriptor = os.open(leaf, _OPEN, dir_fd=parent) if target is None else None
        except (_TooDeep, PermissionError) as error:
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
            member.mark_sparse(status.st_size)
            extent_map = sparse.extent_map(extents, status.st_size)
        member.size = len(extent_map) + data_bytes
        blocks = chain([extent_map], sparse.read_extents(descriptor, extents))
        self.archive.addfile(member, reader(blocks))
        if status.st_nlink > 1:
            self._first_names[inode] = name


@contextmanager
def create(file: IO[bytes], *, compress: bool = False) -> Iterator[Packer]:
    """Write an archive to a file or a pipe. It is complete when the block ends."""
    with (
        # The lowest level, as checkpoints and data sets hardly shrink.
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) if compress else nullcontext(file) as output,
        tarfile.open(fileobj=output, mode="w|", format=tarfile.PAX_FORMAT) as archive,
    ):
        yield Packer(archive)


@contextmanager
def packed_blocks(add: Callable[[Packer], None]) -> Iterator[Iterator[bytes]]:
    """Give the blocks of the archive that `add` fills, as it is made.

    Unless the archive is whole, with no file left out, the blocks end with an error rather than in silence.
    """
    read_end, write_end = os.pipe()
    outcome: Future[list[str]] = Future()

    def write() -> None:
        try:
            with open(write_end, "wb") as pipe, create(pipe) as packer:
                add(packer)
            outcome.set_result(packer.left_out)
        except Exception as error:
            outcome.set_exception(error)

    def blocks() -> Iterator[bytes]:
        while block := pipe.read(STREAM_BLOCK_BYTES):
            yield block
        if left_out := outcome.result():
            raise tarfile.TarError(f"a file cannot be read ({left_out[0][-300:]})")

    with open(read_end, "rb") as pipe:
        threading.Thread(target=write, daemon=True).start()  # a hung disk must not keep the process alive
        yield blocks()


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
