"""The sandbox's end of its channel to the agent: two folders of files.

The agent writes the control folder, which is read-only here. The sandbox writes the outbox.
"""

import json
import os
import select
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

from podbay_toolkit.messages import CheckAssignment, SandboxSpec, SessionAssignment, SessionStatus

Facts = dict[str, Any]


def control_dir() -> Path:
    """Give the folder that the agent writes."""
    return Path(os.environ["PODBAY_CONTROL"])


@cache
def sandbox() -> SandboxSpec:
    """Read what was fixed when the sandbox was made: its id, token, command and paths."""
    return cast(SandboxSpec, _read(control_dir() / "sandbox.json"))


def session() -> SessionAssignment:
    """Read the session that the sandbox serves. It is empty until there is one."""
    return cast(SessionAssignment, _read(control_dir() / "session.json"))


def wait_for_session() -> SessionAssignment:
    """Wait until the sandbox has a session, and return that."""
    # A FIFO, which the agent opens and closes once it has written the session.
    wake_pipe = os.open(control_dir() / "bell", os.O_RDONLY | os.O_NONBLOCK)
    while not (assignment := session()):
        select.select([wake_pipe], [], [], 5)
    os.close(wake_pipe)
    return assignment


def wait_until_top_is_open() -> None:
    """Wait for the agent to make / writable, where it does. No user's code may run before that."""
    while sandbox()["has_apt"] and not (control_dir() / "top-is-open").exists():
        time.sleep(0.01)


def check() -> CheckAssignment:
    """Read the source to look at, in a sandbox that has no session and is only for that."""
    return cast(CheckAssignment, _read(control_dir() / "check.json"))


def status() -> SessionStatus:
    """Read what changes during a session: warnings, the idle limit, and whether it is being stopped."""
    return cast(SessionStatus, _read(control_dir() / "status.json"))


def host_kill() -> Facts:
    """Read when the agent last killed a process here, because all sandboxes together had too much memory."""
    return _read(control_dir() / "host_kill.json")


def deadline() -> float | None:
    """Read when the sandbox must end, in Unix seconds. During the set-up, this is the limit on that."""
    try:
        return float((control_dir() / "deadline").read_text())
    except (OSError, ValueError):
        return None


def path(name: str) -> Path:
    """Give one of the sandbox's well-known places, such as "home" or "notebooks"."""
    return Path(sandbox()["paths"][name])


def outbox() -> Path:
    """Give the folder that the agent reads."""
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
    """Read what another process of the sandbox has published."""
    return _read(outbox() / f"{name}.json")


def _read(file: Path) -> Facts:
    try:
        facts = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return facts if isinstance(facts, dict) else {}
