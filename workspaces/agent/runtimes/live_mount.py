"""Mounts folders of the host inside a running sandbox.

It reads `PID NAME FLAGS [SOURCE TARGET rw|ro]...` from standard input, with a NUL between words, and prints
`mounted`. So it can be started before the folders are known.

The mounts exist only in the sandbox's own namespace, and end with it. Nothing is mounted on the host, so
nothing can be left behind there. This is a process of its own since one with threads cannot change namespace.
"""

import ctypes
import fcntl
import os
import sys

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 0x20, 0x1000, 0x4000, 0x40000
NS_GET_USERNS = 0xB701
SYS_OPEN_TREE, SYS_MOVE_MOUNT = 428, 429  # Linux 5.2
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_RECURSIVE = -100, 0x100, 0x8000
OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH = 1, 4

libc = ctypes.CDLL(None, use_errno=True)


def check_call(result: int) -> int:
    """Return what a call into libc gave, or raise its error."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def main(
    pid: int, name: bytes, flags: int, sources: list[bytes], targets: list[bytes], modes: list[bytes]
) -> None:
    """Mount each source at its target, in the namespace of `pid` if that is the sandbox `name`."""
    process = os.open(f"/proc/{pid}", os.O_RDONLY)
    # An agent in a container may know the number as another process's, or as none.
    if not os.read(os.open("cmdline", os.O_RDONLY, dir_fd=process), 4096).endswith(name + b"\0"):
        sys.exit(f"process {pid} is not the sandbox's first")
    namespace = os.open("ns/mnt", os.O_RDONLY, dir_fd=process)
    if os.path.samestat(os.fstat(namespace), os.stat("/proc/self/ns/mnt")):
        sys.exit("the sandbox has no mount namespace of its own")
    if os.geteuid() != 0:
        # Whoever made a user namespace may mount in it, and in a copy of the host's mounts made there.
        check_call(libc.setns(fcntl.ioctl(namespace, NS_GET_USERNS), CLONE_NEWUSER))
        check_call(libc.unshare(CLONE_NEWNS))
    how = OPEN_TREE_CLONE | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW
    trees = [check_call(libc.syscall(SYS_OPEN_TREE, AT_FDCWD, source, how)) for source in sources]
    check_call(libc.setns(namespace, CLONE_NEWNS))
    for tree, target, mode in zip(trees, targets, modes, strict=True):
        check_call(libc.syscall(SYS_MOVE_MOUNT, tree, b"", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH))
        check_call(libc.mount(None, target, None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None))
        if wanted := flags | (MS_RDONLY if mode == b"ro" else 0):
            kept = os.statvfs(target).f_flag & (os.ST_RDONLY | os.ST_NOEXEC | os.ST_NOSUID | os.ST_NODEV)
            check_call(
                libc.mount(None, target, None, ctypes.c_ulong(MS_REMOUNT | MS_BIND | wanted | kept), None)
            )


if __name__ == "__main__":
    if request := sys.stdin.buffer.read():  # there is none if the agent has gone
        pid, name, flags, *words = request.split(b"\0")
        main(int(pid), name, int(flags), words[::3], words[1::3], words[2::3])
        print("mounted", flush=True)
