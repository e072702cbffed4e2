"""The shell that sshd starts. It enters the session as a kernel does, and then runs what was asked for.

Usage: python -m podbay_toolkit.ssh.login [-c COMMAND]
"""

import json
import os
import shutil
import sys
from pathlib import Path

from podbay_toolkit import control, enter
from podbay_toolkit.ssh.daemon import SFTP_COMMAND

OF_THE_CONNECTION = ("SSH_", "TERM", "COLORTERM", "GIT_PROTOCOL")


def main(arguments: list[str]) -> None:
    """Replace this process with the login's shell, command or SFTP server."""
    server_variables = json.loads(Path(os.environ["PODBAY_SERVER_VARIABLES"]).read_bytes())
    of_connection = {name: value for name, value in os.environ.items() if name.startswith(OF_THE_CONNECTION)}
    variables = enter.enter_session(server_variables) | of_connection
    variables["PODBAY_LOGIN_PATH"] = variables["PATH"]
    os.environ["PODBAY_CONTROL"] = server_variables["PODBAY_CONTROL"]
    toolkit = control.path("toolkit")
    shell = shutil.which("bash", path=variables["PATH"]) or "sh"

    if not arguments and os.isatty(0):
        os.chdir(control.path("notebooks"))
        options = ["--rcfile", f"{toolkit}/etc/podbay/bashrc"] if shell != "sh" else []
        enter.execute([shell, *options], variables)
    os.chdir(control.path("home"))  # scp sends `~/file` as `file`, so nothing else would be right
    if arguments == ["-c", SFTP_COMMAND]:
        enter.execute([f"{toolkit}/libexec/podbay/with-account", f"{toolkit}/libexec/sftp-server"], variables)
    enter.execute([shell, *arguments], variables)


if __name__ == "__main__":
    main(sys.argv[1:])
