"""The two folders through which a sandbox and its agent talk.

The agent writes the control folder, which is read-only here. The sandbox writes the outbox.
"""

import json
import os
import select
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

Facts = dict[str, Any]


def control_dir() -> Path:
    return Path(os.environ["PODBAY_CONTROL"])


@cache
def sandbox() -> Facts:
    """What was fixed when the sandbox was made: its id, token, command and paths."""
    return _read(control_dir() / "sandbox.json")


def session() -> Facts:
    """The session that the sandbox serves. Empty until it has one."""
    return _read(control_dir() / "session.json")


def wait_for_session() -> Facts:
    bell = os.open(
        control_dir() / "bell", os.O_RDONLY | os.O_NONBLOCK
    )  # a FIFO: the agent opens and closes it
    while not (facts := session()):
        select.select([bell], [], [], 5)
    os.close(bell)
    return facts


def check() -> Facts:
    """The source to look at, in a sandbox that has no session and is only for that."""
    return _read(control_dir() / "check.json")


def status() -> Facts:
    """What changes during a session: warnings, the idle limit, and whether it is being stopped."""
    return _read(control_dir() / "status.json")


def host_kill() -> Facts:
    """When the agent last killed a process here, because all sandboxes together had too much memory."""
    return _read(control_dir() / "host_kill.json")


def deadline() -> float | None:
    """Unix seconds. While the session is being set up, this is the limit on that."""
    try:
        return float((control_dir() / "deadline").read_text())
    except (OSError, ValueError):
        return None


def path(name: str) -> Path:
    return Path(sandbox()["paths"][name])


def outbox() -> Path:
    return path("run") / "outbox"


def publish(name: str, facts: Facts) -> bool:
    """Replace a file of the outbox, and say whether that worked. A full disk must not end the caller."""
    draft = outbox() / f".{name}.{os.urandom(4).hex()}"
    try:
        with draft.open("x", encoding="utf-8", errors="replace") as file:
            json.dump(facts, file, ensure_ascii=False)
        draft.replace(outbox() / f"{name}.json")
    except OSError:
        with suppress(OSError):
            draft.unlink()
        return False
    return True


def log(line: str) -> None:
    """Add a line to the session's log. A full disk must not take the caller down."""
    with suppress(OSError), (outbox() / "log").open("a", errors="replace") as file:
        file.write(line + "\n")


def published(name: str) -> Facts:
    return _read(outbox() / f"{name}.json")


def _read(file: Path) -> Facts:
    try:
        facts = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return facts if isinstance(facts, dict) else {}
