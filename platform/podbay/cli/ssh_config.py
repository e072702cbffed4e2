"""OpenSSH's settings for Podbay's hosts, and the one line that brings them into a person's own."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from podbay.api.schemas.ssh import SshOut
from podbay.services.private_files import write_private
from workspaces.errors import Refusal

PROXY = "podbay.cli.ssh_proxy"  # not imported, or every command would load its WebSocket library


def options(console_url: str, ssh: SshOut, *proxy_options: str) -> dict[str, str]:
    """Give the settings with which ssh reaches any workspace."""
    words = [sys.executable, "-P", "-m", PROXY, *proxy_options, console_url, ssh.gateway_url]
    command = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    return {
        "User": "podbay",
        "ProxyCommand": command.replace("%", "%%") + (" %r %h" if os.name == "nt" else " '%r' '%h'"),
        "CanonicalizeHostname": "no",
        "Ciphers": "aes128-gcm@openssh.com",  # the quickest, which older clients would not choose
        "ControlPersist": "no",  # with it, ssh hides what the proxy says of the queue and of refusals
        # The gateway has proved who it is, and it chooses the sandbox. A host key would add nothing.
        "StrictHostKeyChecking": "no",
        "UserKnownHostsFile": os.devnull,
        "LogLevel": "ERROR",
    }


def text(console_url: str, ssh: SshOut, login: Path) -> str:
    """Write the configuration. The first entry serves every workspace; the others are for editors to list."""
    settings = options(console_url, ssh, "--login", str(login))
    lines = [f"# Workspaces of {console_url}, from podbay ssh-config.", "Host *.podbay"]
    lines += [f"    {name} {value}" for name, value in settings.items()]
    for host in ssh.hosts:
        lines += ["", f"# {host.workspace}.podbay", f"Host {host.name}"]
    return "\n".join(lines) + "\n"


def install(configuration: str) -> tuple[Path, Path]:
    """Write Podbay's file and have the person's own include it. Give the two paths."""
    folder = Path.home() / ".ssh"
    ours, theirs = folder / "podbay.conf", folder / "config"
    write_private(ours, configuration)
    include = f'Include "{ours.as_posix()}"'.encode()
    before = theirs.read_bytes() if theirs.exists() else b""
    if include not in map(bytes.strip, before.splitlines()):
        line_end = b"\r\n" if b"\r\n" in before else b"\n"
        try:
            # First, since below a Host line it would hold for that host alone.
            _replace(theirs.resolve(), include + line_end * (2 if before else 1) + before)
        except OSError as error:
            raise Refusal(
                "ssh_config_read_only",
                f"{theirs} cannot be changed: {error.strerror}.",
                f"Put this at its top yourself: {include.decode()}",
            ) from None
    return ours, theirs


def _replace(file: Path, content: bytes) -> None:
    mode = file.stat().st_mode if file.exists() else 0o600
    write_private(file, content)
    file.chmod(mode)
