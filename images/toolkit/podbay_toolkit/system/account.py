"""Gives the sandbox's uid a name and a home, in an /etc that packages may add their own accounts to."""

from pathlib import Path

from podbay_toolkit import control

USER = b"podbay:"


def add_account() -> None:
    """Put the agent's lines for the user into /etc/passwd and /etc/group, in place of any from before."""
    for name in ("passwd", "group"):
        file = Path("/etc", name)
        others = [line for line in file.read_bytes().splitlines() if not line.startswith(USER)]
        ours = [line for line in (control.control_dir() / name).read_bytes().splitlines() if USER in line]
        file.write_bytes(b"\n".join([*others, *ours, b""]))
