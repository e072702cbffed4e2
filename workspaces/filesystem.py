"""Handling files that a crash may interrupt, or that a sandbox may have tampered with."""

import errno
import os
import stat
import subprocess
from pathlib import Path
from typing import NamedTuple

Owner = tuple[int, int]  # uid and gid


def write_atomically(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.touch(mode=0o600, exist_ok=False)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_folder(path: Path, mode: int, owner: Owner | None = None) -> None:
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(mode)
    if owner and os.geteuid() == 0:
        os.chown(path, *owner)


def read_untrusted(folder: Path, relative: str, *, offset: int = 0, limit: int = 2**18) -> bytes:
    """Part of a regular file below `folder`, through no symlink. Anything else reads as empty."""
    descriptors = []
    try:
        descriptors.append(os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
        for name in relative.split("/"):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
            descriptors.append(os.open(name, flags, dir_fd=descriptors[-1]))
        is_regular = stat.S_ISREG(os.fstat(descriptors[-1]).st_mode)
        return os.pread(descriptors[-1], limit, offset) if is_regular else b""
    except OSError:
        return b""
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


# The system's own tools below follow no symlink, and cope with trees too deep for Python.


class Taken(NamedTuple):
    bytes: int
    inodes: int


def disk_usage(*folders: Path) -> Taken:
    """Files that vanish meanwhile make `du` complain, but it still counts the rest."""

    def total(unit: str) -> int:
        command: list[str | Path] = ["du", "-sx", unit, "--", *folders]
        listing = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).stdout
        return sum(int(line.split()[0]) for line in listing.splitlines())

    return Taken(total("--block-size=1"), total("--inodes"))


def sync_disk(folder: Path) -> None:
    """Wait until all that was written to this folder's disk would survive a power cut."""
    subprocess.run(["sync", "--file-system", "--", folder], capture_output=True, check=True)


def remove_tree(path: Path) -> None:
    remove: list[str | Path] = ["rm", "-rf", "--one-file-system", "--", path]
    if subprocess.run(remove, capture_output=True).returncode and not path.is_symlink():
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], capture_output=True)
        outcome = subprocess.run(remove, capture_output=True, text=True, errors="replace")
        if outcome.returncode:
            cause = outcome.stderr.strip()[:300]
            raise OSError(errno.ENOTEMPTY, f"It could not be removed ({cause})", str(path))


def hand_over(path: Path, owner: Owner) -> None:
    if os.geteuid() == 0:
        subprocess.run(["chown", "-RhP", "{}:{}".format(*owner), "--", path], capture_output=True, check=True)
