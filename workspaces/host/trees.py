"""Folders into a tar archive and out again. A symlink is carried, and never followed.

Sandboxes may be changing a tree while it is read, so every name is opened relative to its open parent.
"""

import errno
import os
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

MAX_DEPTH = 200
MAX_PATH_BYTES = 3500  # so that it fits Linux's 4096 below the folder into which it is restored
MAX_HOLE_BYTES = 8 * 2**30
_KINDS = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFREG: tarfile.REGTYPE, stat.S_IFLNK: tarfile.SYMTYPE}
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class _LeftOut(Exception):
    pass


@dataclass
class Packer:
    archive: tarfile.TarFile
    left_out: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)

    def add(self, root: Path, name: str) -> None:
        """`root` itself is trusted, so it may be a symlink, and it must be readable."""
        with _closing(os.open(root, os.O_RDONLY)) as descriptor:
            self._add_open(descriptor, name)

    def _add_entry(self, parent: int, leaf: str, name: str) -> None:
        try:
            if name.count("/") > MAX_DEPTH or len(os.fsencode(name)) > MAX_PATH_BYTES:
                raise _LeftOut("it lies too deep")
            status = os.lstat(leaf, dir_fd=parent)
            target = os.readlink(leaf, dir_fd=parent) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_IFMT(status.st_mode) not in _KINDS:  # sockets and pipes hold no data
                return
            if status.st_size - 512 * status.st_blocks > MAX_HOLE_BYTES:
                raise _LeftOut("it is a huge sparse file")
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
            self.archive.addfile(_member(name, status, target or ""))
        else:
            with _closing(descriptor):
                self._add_open(descriptor, name)

    def _add_open(self, descriptor: int, name: str) -> None:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self.archive.addfile(_member(name, status))
            for leaf in sorted(os.listdir(descriptor)):
                self._add_entry(descriptor, leaf, f"{name}/{leaf}")
        elif stat.S_ISREG(status.st_mode):
            self.archive.addfile(_member(name, status), _Padded(descriptor))
            if os.fstat(descriptor).st_mtime_ns != status.st_mtime_ns:
                self.changed.append(name)
        self.archive.members.clear()  # type: ignore[attr-defined]  # or it grows with the tree


@dataclass
class _Padded:
    """The size is in the header already, so a file that shrinks meanwhile is filled up with zeros."""

    descriptor: int

    def read(self, count: int = 0, /) -> bytes:
        data = b""
        while len(data) < count and (more := os.read(self.descriptor, count - len(data))):
            data += more
        return data.ljust(count, b"\0")


def _member(name: str, status: os.stat_result, target: str = "") -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.linkname = _KINDS[stat.S_IFMT(status.st_mode)], target
    member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
    member.uid, member.gid = status.st_uid, status.st_gid
    member.size = status.st_size if member.isreg() else 0
    return member


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def safe_members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Each must be new, and go into a folder that the archive itself made, so none leads outside."""
    names_in: dict[str, set[str]] = {"": set()}  # the folders on the way to the latest member
    while member := archive.next():
        parent, _, leaf = member.name.rpartition("/")
        if (
            member.name.startswith("/")
            or parent not in names_in
            or leaf in ("", ".", "..")
            or leaf in names_in[parent]
            or member.type not in _KINDS.values()
        ):
            raise tarfile.TarError(f"{member.name!r} does not belong there")
        while next(reversed(names_in)) != parent:
            names_in.popitem()
        names_in[parent].add(leaf)
        if member.isdir():
            names_in[member.name] = set()
        archive.members.clear()  # type: ignore[attr-defined]
        yield member


def unpack(archive: tarfile.TarFile, root: Path, *, keep_owners: bool = True) -> None:
    """Into an empty folder that nobody else can enter. Only root can keep owners."""
    folders = []
    for member in safe_members(archive):
        path = root / member.name
        if member.isdir():
            path.mkdir(mode=0o700)
            folders.append(member)
            continue
        if member.issym():
            path.symlink_to(member.linkname)
        else:
            with path.open("xb") as file:
                _copy_with_holes(content_of(archive, member), file)
        _take_attributes(path, member, keep_owners)
    for member in reversed(folders):
        _take_attributes(root / member.name, member, keep_owners)


def content_of(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    if not member.isreg() or (content := archive.extractfile(member)) is None:
        raise tarfile.TarError(f"{member.name!r} is not a file")
    return content


def _copy_with_holes(source: IO[bytes], target: IO[bytes]) -> None:
    """A sparse file counts for little against a quota, so its copy must take no more."""
    while block := source.read(2**16):
        if block.count(0) == len(block):
            target.seek(len(block), os.SEEK_CUR)
        else:
            target.write(block)
    target.truncate()


def _take_attributes(path: Path, member: tarfile.TarInfo, keep_owner: bool) -> None:
    if keep_owner and os.geteuid() == 0:
        os.lchown(path, member.uid, member.gid)
    if not member.issym():
        path.chmod(member.mode & 0o777)
    os.utime(path, (member.mtime, member.mtime), follow_symlinks=False)
