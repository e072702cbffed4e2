"""A workspace's files as a tar stream, and their digest. Symlinks are carried, and never followed."""

import hashlib
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import IO

CHUNK_BYTES = 2**20


class BadArchive(Exception):
    pass


def digest(root: Path) -> str:
    """Covers names, kinds, permissions, contents and link targets."""
    total = hashlib.sha256()
    for name, status in _walk(root):
        content = b""
        if stat.S_ISLNK(status.st_mode):
            content = os.fsencode(os.readlink(root / name))
        elif stat.S_ISREG(status.st_mode):
            with _open(root / name) as file:
                content = hashlib.file_digest(file, "sha256").digest()
        mode = stat.S_IFMT(status.st_mode) | status.st_mode & 0o777
        total.update(b"%s\0%o\0%d\0%s" % (os.fsencode(name), mode, len(content), content))
    return total.hexdigest()


def pack(root: Path) -> Iterator[bytes]:
    first_names: dict[tuple[int, int], str] = {}
    for name, status in _walk(root):
        member = tarfile.TarInfo(name)
        member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
        if stat.S_ISDIR(status.st_mode):
            member.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(status.st_mode):
            member.type, member.linkname = tarfile.SYMTYPE, os.readlink(root / name)
        elif (
            status.st_nlink > 1
            and (first := first_names.setdefault((status.st_dev, status.st_ino), name)) != name
        ):
            member.type, member.linkname = tarfile.LNKTYPE, first
        else:
            member.size = status.st_size
        yield member.tobuf(tarfile.PAX_FORMAT)
        if member.size:
            with _open(root / name) as file:
                yield from iter(lambda: file.read(CHUNK_BYTES), b"")
            yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def unpack(stream: IO[bytes], root: Path) -> None:
    """Into a new folder. Each entry must go into a folder that the archive itself made before."""
    root.mkdir(mode=0o700)
    folders: dict[str, tarfile.TarInfo] = {}
    files: set[str] = set()
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            parent, _, leaf = member.name.rpartition("/")
            if leaf in ("", ".", "..") or member.name.startswith("/") or (parent and parent not in folders):
                raise BadArchive(f"{member.name!r} lies outside the workspace")
            path = root / member.name
            if member.isdir():
                path.mkdir(mode=0o700)
                folders[member.name] = member
            elif member.issym():
                path.symlink_to(member.linkname)
            elif member.islnk() and member.linkname in files:
                path.hardlink_to(root / member.linkname)
            elif member.isreg() and (content := archive.extractfile(member)):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file, CHUNK_BYTES)
                _restore(path, member)
                files.add(member.name)
            else:
                raise BadArchive(f"{member.name!r} is not a file, a folder or a link")
    for name, member in reversed(folders.items()):
        _restore(root / name, member)


def _restore(path: Path, member: tarfile.TarInfo) -> None:
    os.utime(path, (member.mtime, member.mtime))
    path.chmod(member.mode & 0o777)


def _open(path: Path) -> BufferedReader:
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb")


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """In a fixed order, folders before what they hold. Sockets and pipes hold no data, and are left out."""
    pending = sorted(os.listdir(root), reverse=True)
    while pending:
        name = pending.pop()
        status = os.lstat(root / name)
        if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
            yield name, status
        if stat.S_ISDIR(status.st_mode):
            pending += (f"{name}/{child}" for child in sorted(os.listdir(root / name), reverse=True))
