"""Unpacks a tar archive that is not trusted. Holes and hard links are kept, and nothing lands outside."""

import io
import os
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, cast

from workspaces.archives import sparse


def open_stream(file: IO[bytes]) -> tarfile.TarFile:
    """Open an archive, compressed or not, to be read once from start to end."""
    return tarfile.open(fileobj=file, mode="r|*", bufsize=sparse.BLOCK_BYTES)


def safe_members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Give the members, and refuse one that could lead outside.

    Each must have a new name, and go into a folder that the archive itself made.
    """
    names_in: dict[str, set[str]] = {"": set()}  # the folders on the way to the latest member
    while member := archive.next():
        parent, _, leaf = member.name.rpartition("/")
        if (
            member.name.startswith("/")
            or parent not in names_in
            or leaf in ("", ".", "..")
            or leaf in names_in[parent]
            or not (member.isreg() or member.isdir() or member.issym() or member.islnk())
        ):
            raise tarfile.TarError(f"{member.name!r} does not belong there")
        while next(reversed(names_in)) != parent:
            names_in.popitem()
        names_in[parent].add(leaf)
        if member.isdir():
            names_in[member.name] = set()
        archive.members.clear()  # type: ignore[attr-defined]
        yield member


def unpack(
    archive: tarfile.TarFile,
    root: Path,
    *,
    keep_owners: bool = True,
    check_room: Callable[[], None] = lambda: None,
) -> None:
    """Unpack into an empty folder that nobody else can enter. Only root can keep owners.

    `check_room` is called before each file and each block, and may raise.
    """
    folders = []
    for member in safe_members(archive):
        check_room()
        path = root / member.name
        if member.isdir():
            path.mkdir(mode=0o700)
            folders.append(member)
            continue
        if member.islnk():
            path.hardlink_to(_earlier_file(root, member.linkname))
            continue
        if member.issym():
            path.symlink_to(member.linkname)
        else:
            with path.open("xb") as file:
                write_content(archive, member, file, check_room)
        _set_attributes(path, member, keep_owners)
    for member in reversed(folders):
        _set_attributes(root / member.name, member, keep_owners)


def content_of(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    """Open a member that must be a regular file."""
    if not member.isreg() or (content := archive.extractfile(member)) is None:
        raise tarfile.TarError(f"{member.name!r} is not a file")
    return content


def write_content(
    archive: tarfile.TarFile,
    member: tarfile.TarInfo,
    file: IO[bytes],
    check_room: Callable[[], None] = lambda: None,
) -> None:
    """Write a member's content into an empty file. Holes cost no time, and blocks of zeros become holes."""
    # Unbuffered, as a stream cannot go back to what a buffer has read ahead.
    content = cast(io.BufferedReader, content_of(archive, member)).raw
    extents = cast(list[sparse.Extent] | None, member.sparse)
    for start, length in [(0, member.size)] if extents is None else extents:
        content.seek(start, os.SEEK_SET)
        for offset in range(start, start + length, sparse.BLOCK_BYTES):
            block = content.read(min(sparse.BLOCK_BYTES, start + length - offset))
            if not sparse.is_all_zeros(block):
                check_room()
                file.seek(offset)
                file.write(block)
    file.truncate(member.size)


def _earlier_file(root: Path, name: str) -> Path:
    """Find the target of a hard link: a file that was unpacked before, reached through no symlink."""
    path = Path(f"{root.resolve()}/{name}")
    if Path(os.path.realpath(path)) != path or not path.is_file():
        raise tarfile.TarError(f"a link to {name!r} does not belong there")
    return path


def _set_attributes(path: Path, member: tarfile.TarInfo, keep_owner: bool) -> None:
    if keep_owner and os.geteuid() == 0:
        os.lchown(path, member.uid, member.gid)
    if not member.issym():
        path.chmod(member.mode & 0o777)
    os.utime(path, (member.mtime, member.mtime), follow_symlinks=False)
