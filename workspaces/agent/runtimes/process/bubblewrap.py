"""The bubblewrap command line: the host's programs read-only, the sandbox's folders, and an empty root."""

import subprocess
from functools import cache
from pathlib import Path

from workspaces.agent.images.base import SDK_MOUNT, Image
from workspaces.agent.images.cache import builds_dir
from workspaces.agent.images.environments import SDK_DIR
from workspaces.agent.runtimes.base import Mount
from workspaces.agent.runtimes.process.sandbox_user import SandboxUser
from workspaces.protocol import SHARED_MEMORY_BYTES

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys")
FIXED_FOLDERS = ("/opt/podbay", "/opt/gc")
# What programs need of /etc. The rest may hold the operator's credentials, as pip.conf and environment do.
SYSTEM_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "os-release", "debian_version"),
    *("hosts", "host.conf", "gai.conf", "nsswitch.conf", "resolv.conf", "protocols", "services"),
    *("ssl/certs", "ssl/openssl.cnf", "ca-certificates", "crypto-policies", "pki/ca-trust", "pki/tls/certs"),
    *("localtime", "timezone", "locale.alias", "fonts", "inputrc", "terminfo", "mime.types", "shells"),
    "ssh/ssh_known_hosts",
)


def command(bwrap: Path, image: Image, top: Path, mounts: list[Mount], shared_memory_bytes: int) -> list[str]:
    """Give the words to put before a sandbox's first process. The writable folder `top` becomes its /."""
    # Environments hold their own absolute paths, so the built folders appear where they are on the host.
    image_mounts = [Mount(builds_dir(), builds_dir()), Mount(image.prefix / SDK_DIR, SDK_MOUNT)]
    # A mount point cannot be renamed, so nothing can take the place of the toolkit or the control folder.
    words = [str(bwrap), "--bind", str(top), "/", "--bind", str(top / "opt"), "/opt"]
    words += [word for folder in FIXED_FOLDERS for word in ("--tmpfs", folder)]
    words += _confinement(bwrap, shared_memory_bytes)
    # Parents first: the cache may lie below /tmp or /home.
    for mount in sorted([*mounts, *image_mounts], key=lambda mount: len(mount.target.parts)):
        words += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.target)]
    return [*words, *(word for folder in (*FIXED_FOLDERS, "/dev") for word in ("--remount-ro", folder)), "--"]


def why_unusable(bwrap: Path, user: SandboxUser) -> str:
    """Try it, and say why it does not work. It is blank if it does."""
    try:
        trial = user.run(str(bwrap), *_confinement(bwrap, SHARED_MEMORY_BYTES), "/bin/sh", "-c", ":")
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap cannot be run ({error})"
    return f"user namespaces are not allowed here ({trial.stderr.strip()[:200]})" if trial.returncode else ""


def _confinement(bwrap: Path, shared_memory_bytes: int) -> list[str]:
    words = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
    words += ["--as-pid-1", "--new-session", "--cap-drop", "ALL", "--hostname", "podbay", "--chdir", "/"]
    for folder in map(Path, SYSTEM_FOLDERS):
        if folder.is_symlink():
            words += ["--symlink", str(folder.readlink()), str(folder)]
        elif folder.is_dir():
            words += ["--ro-bind", str(folder), str(folder)]
    for name in SYSTEM_SETTINGS:
        words += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    size = ["--size", str(shared_memory_bytes)] if _knows_size(bwrap) else []
    return [*words, "--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/dev/shm"]


@cache
def _knows_size(bwrap: Path) -> bool:
    """Say whether it has the option `--size`. Without that, a tmpfs may take half of the machine's memory."""
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True).stdout
