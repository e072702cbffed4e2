"""Handling files that a crash may interrupt, or that a sandbox may have tampered with."""

import errno
import os
import stat
import subprocess
from pathlib import Path
from typing import NamedTuple

Owner = tuple[int, int]  # uid and gid

DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)


def mentions_full_disk(output: str) -> bool:
    """Say whether a program's output has one of `DISK_FULL_ERRORS`, as libc or Docker words them."""
    return any(words in output.lower() for words in ("no space left on device", "disk quota exceeded"))


def write_atomically(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Replace a file in one step, so that a reader finds either the old content or the new."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.touch(mode=0o600, exist_ok=False)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_folder(path: Path, mode: int, owner: Owner | None = None) -> None:
    """Make a folder, or mend one, with exactly this mode. Only root can give it another owner."""
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(mode)
    if owner and os.geteuid() == 0:
        os.chown(path, *owner)


def make_private_folder(path: Path, sandbox_owner: Owner) -> None:
    """Make a folder of the agent's that its sandboxes can enter, and nobody else can."""
    if os.geteuid() == 0:
        _, sandbox_group = sandbox_owner
        make_folder(path, 0o750, (0, sandbox_group))
    else:  # sandboxes have the agent's uid, and its group may hold other people
        make_folder(path, 0o700)


def read_untrusted(folder: Path, relative: str, *, offset: int = 0, limit: int = 2**18) -> bytes:
    """Read part of a regular file below `folder`, through no symlink. Anything else reads as empty."""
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


class DiskUsage(NamedTuple):
    bytes: int
    inodes: int


def disk_usage(*folders: Path) -> DiskUsage:
    """Measure folders together, in one walk.

    A folder that is absent, or files that vanish, count as nothing.
    """
    # An entry for each inode, and then one with the total. Each ends in NUL.
    command: list[str | Path] = ["du", "--all", "--total", "--null", "-x", "--block-size=1", "--", *folders]
    entries, tail = 0, b""
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as du:
        assert du.stdout
        while block := du.stdout.read(2**16):
            entries += block.count(b"\0")
            tail = (tail + block)[-100:]
    last_entry = tail.removesuffix(b"\0").rpartition(b"\0")[2]
    if du.returncode < 0 or not last_entry:
        raise OSError(errno.EIO, "du ended before it had measured it", str(folders[0]))
    return DiskUsage(bytes=int(last_entry.split()[0]), inodes=entries - 1)


def sync_disk(folder: Path) -> None:
    """Wait until all that was written to this folder's disk would survive a power cut."""
    subprocess.run(["sync", "--file-system", "--", folder], capture_output=True, check=True)


def remove_tree(path: Path) -> None:
    """Remove a file or a folder, if it exists, whatever permissions a sandbox has set inside it."""
    remove: list[str | Path] = ["rm", "-rf", "--one-file-system", "--", path]
    if subprocess.run(remove, capture_output=True).returncode and not path.is_symlink():
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], capture_output=True)
        outcome = subprocess.run(remove, capture_output=True, text=True, errors="replace")
        if outcome.returncode:
            cause = outcome.stderr.strip()[:300]
            raise OSError(errno.ENOTEMPTY, f"It could not be removed ({cause})", str(path))


def chown_tree(path: Path, owner: Owner) -> None:
    """Give a folder and all in it to `owner`. It does nothing unless this process is root."""
    if os.geteuid() == 0:
        subprocess.run(["chown", "-RhP", "{}:{}".format(*owner), "--", path], capture_output=True, check=True)
