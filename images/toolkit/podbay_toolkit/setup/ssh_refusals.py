"""Puts an SSH server's refusal into plain words."""

import subprocess
from urllib.parse import urlsplit

from podbay_toolkit import control
from podbay_toolkit.setup.routes import has_keys

_WHERE = "the known hosts of your Git key, under Account, or of the project's deploy key"


def host_key_problem(address: str, output: str) -> str:
    """Explain why the server's host key was not trusted. It is blank if that was not the trouble."""
    if "Host key verification failed" not in output:
        return ""
    url = urlsplit(address if address.startswith("ssh://") else f"ssh://{address.partition(':')[0]}")
    host = url.hostname or ""
    if "HOST IDENTIFICATION HAS CHANGED" in output:
        return (
            f"{host} showed another host key than the one that is known for it, so it may be an impostor. "
            f"If its operator says that the key has changed, correct {_WHERE}."
        )
    return (
        f"The host key of {host} is not known. Check it with that server's operator, and add it to {_WHERE}. "
        f"The server now shows: {_shown_key(host, url.port or 22)}"
    )


def key_problem(name: str) -> str:
    """Explain why a repository was refused over SSH."""
    if has_keys():
        return (
            f"The repository {name} does not exist, or takes none of this session's keys. Check the address, "
            "and give that server your Git key, from Account, or the project's deploy key."
        )
    return (
        f"The repository {name} needs an SSH key, and this session has none. Make a Git key under Account, "
        "or a deploy key on the project's page. Your own enters another's workspace only if you let it in."
    )


def _shown_key(host: str, port: int) -> str:
    """Ask a server for its host keys, and give the shortest as a line for known_hosts."""
    command = [str(control.path("toolkit") / "bin/ssh-keyscan"), "-q", "-T", "5", "-p", str(port), "--", host]
    lines = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.splitlines()
    return min(lines, key=len, default="no key")
