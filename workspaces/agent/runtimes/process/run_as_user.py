"""Runs a command as the sandboxes' uid, with a way to Podbay's folders through parents that it cannot enter.

Usage, as root: python -I -S run_as_user.py UID CLOSED_PARENT FOLDER [CLOSED_PARENT FOLDER]... -- COMMAND...

In a mount namespace of the command's own, each closed parent is covered by an empty file system, and the
folder is mounted back at its usual path. The rest of the parent stays out of sight; the host sees no change.
"""

import ctypes
import os
import sys

CLONE_NEWNS = 0x20000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000

libc = ctypes.CDLL(None, use_errno=True)


def check_call(result: int) -> None:
    """Raise the error of a call into libc that failed."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(
    source: str, target: str, flags: int, kind: bytes | None = None, options: bytes | None = None
) -> None:
    """Call mount(2)."""
    check_call(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options))


def main(uid: int, parents: list[str], folders: list[str], command: list[str]) -> None:
    """Cover the parents, mount the folders back, and become `command`."""
    check_call(libc.unshare(CLONE_NEWNS))
    mount("none", "/", MS_REC | MS_SLAVE)
    handles = {folder: os.open(folder, os.O_PATH) for folder in sorted(folders)}
    for parent in set(parents):
        mount("tmpfs", parent, 0, b"tmpfs", b"mode=755")
    os.umask(0o022)
    for folder, handle in handles.items():
        os.makedirs(folder, exist_ok=True)
        mount(f"/proc/self/fd/{handle}", folder, MS_BIND | MS_REC)
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
    os.execv(command[0], command)


if __name__ == "__main__":
    end = sys.argv.index("--")
    main(int(sys.argv[1]), sys.argv[2:end:2], sys.argv[3:end:2], sys.argv[end + 1 :])
