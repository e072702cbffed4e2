"""The server's end of the spare kernel. It imports nothing of Jupyter, so the two load side by side."""

import json
import os
import subprocess
from pathlib import Path

from podbay_toolkit import control, enter

KERNEL_COMMAND = ["python", "-m", "ipykernel_launcher"]

_waiting: list[subprocess.Popen[bytes]] = []


def start() -> None:
    """Start the spare kernel, unless it could not be used."""
    sandbox = control.sandbox()
    if (control.path("home") / ".local/lib").exists():  # the user's own packages rule it out
        return
    variables = enter.inheritable(dict(os.environ)) | sandbox["image_variables"]
    variables["JPY_PARENT_PID"] = str(os.getpid())
    script = str(Path(enter.__file__).with_name("spare.py"))
    # The last words are for whoever looks for kernels with `ps`.
    command = [sandbox["image_python"], script, *KERNEL_COMMAND[1:]]
    _waiting.append(subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, start_new_session=True))


def launch(command: list[str], variables: dict[str, str], cwd: str) -> subprocess.Popen[bytes] | None:
    """Have the spare run `command`, and return it. None means that it is used up, or does not suit."""
    if command[:3] != KERNEL_COMMAND or not _waiting or (spare := _waiting.pop()).poll() is not None:
        return None
    variables = variables | {"JPY_PARENT_PID": str(os.getpid())}
    assert spare.stdin
    try:
        with spare.stdin:
            spare.stdin.write(json.dumps({"command": command, "variables": variables, "cwd": cwd}).encode())
    except BrokenPipeError:
        return None
    return spare
