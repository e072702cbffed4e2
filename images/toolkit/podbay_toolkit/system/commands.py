"""What `sudo`, `apt`, `apt-get` and `dpkg` run. fakeroot makes a command believe that it is root.

Usage: python -m podbay_toolkit.system.commands NAME [ARGUMENT...]
"""

import argparse
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from podbay_toolkit import enter
from podbay_toolkit.system.store import Store

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
APT_FAILED = 100
# A cell looks like a terminal to apt, but cannot draw its progress bar.
APT_OPTIONS = (
    "-oDPkg::Lock::Timeout=600",
    "-oApt::Cmd::Disable-Script-Warning=1",
    "-oDpkg::Progress-Fancy=0",
)
NO_APT = (
    "apt is not available in this session. It needs a host that runs Docker, one of Podbay's own images in "
    "a recent version (choose Upgrade image), and a session that is not only for files. "
    "Most programs can also be listed in an environment.yml."
)
NEEDS_LISTS = {
    "install",
    "upgrade",
    "dist-upgrade",
    "full-upgrade",
    "reinstall",
    "build-dep",
    "search",
    "show",
}
CHANGES_NOTHING = re.compile(
    r"-[lLsS]|--(list|listfiles|status|search|print-\S+|compare-versions|version|help)|list|search|show|policy"
)


def sudo(arguments: list[str]) -> int:
    """Run a command as root seems to. Where there is no apt it is simply run, which is often all it needs."""
    parser = argparse.ArgumentParser("sudo", description="Runs a command with no real privilege.")
    parser.add_argument(*(f"-{letter}" for letter in "EHSknv"), "--preserve-env", action="store_true")
    parser.add_argument("-u", "--user", "-g", "-p")
    parser.add_argument("-i", "-s", "--login", "--shell", dest="shell", action="store_true")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args(arguments)
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    # `env` takes the assignments that may come before the command.
    return _as_root(["env", *(words or ["bash" if options.shell else "true"])], dict(os.environ))


def package_tool(name: str, arguments: list[str]) -> int:
    """Run apt, apt-get or dpkg. apt's lists are fetched first if they are needed."""
    # A package's scripts must find Debian's programs, and not the workspace's Python or libraries.
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    variables |= {"PATH": SYSTEM_PATH, "DEBIAN_FRONTEND": "noninteractive"}
    command = [f"/usr/bin/{name}", *arguments]
    only_asks = bool(arguments and CHANGES_NOTHING.fullmatch(arguments[0]))
    if not (store := Store.in_use()):
        if only_asks and name == "dpkg":
            enter.execute(command, variables)
        print(NO_APT, file=sys.stderr)
        return APT_FAILED
    store.restore_the_rest()
    if name != "dpkg":
        options = list(APT_OPTIONS)
        if bundle := os.environ.get("SSL_CERT_FILE"):
            options.append(f"-oAcquire::https::CaInfo={bundle}")
        command[1:1] = options
        if NEEDS_LISTS & set(arguments) and not any(Path("/var/lib/apt/lists").glob("*_Packages*")):
            update = ["/usr/bin/apt-get", *options, "-q", "update", "--error-on=any"]
            if status := _run(update, variables):
                return status
        only_asks = only_asks or "update" in arguments or "--simulate" in arguments
    return _run(command, variables) if only_asks else _as_root(command, variables)


def _as_root(command: list[str], variables: dict[str, str]) -> int:
    if "FAKEROOTKEY" in variables or not (store := Store.in_use()):  # an outer command keeps the changes
        return _run(command, variables)
    # Git refuses a repository whose owner seems to differ from its user, unless sudo has named that user.
    variables = variables | {"SUDO_USER": "podbay", "SUDO_UID": str(os.getuid())}
    try:
        with store.keeping_changes():
            return _run(["/usr/bin/fakeroot", "--", *command], variables)
    except OSError as error:
        print(f"The changes could not be kept for the next start: {error}.", file=sys.stderr)
        return 1


def _run(command: list[str], variables: dict[str, str]) -> int:
    status = subprocess.run(command, env=variables, close_fds=False).returncode
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    # Ctrl-C is for the command. What it has done by then must still be kept.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    _, name, *arguments = sys.argv
    sys.exit(sudo(arguments) if name == "sudo" else package_tool(name, arguments))
