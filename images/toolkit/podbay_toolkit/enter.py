"""Runs a command as the session's user sees it. Every kernel and terminal starts through here.

Usage: python -I -S enter.py COMMAND...

It imports little, as it is on the path to the first cell.
"""

import json
import os
import resource
import signal
import sys

SERVER_ONLY = ("JUPYTER_CONFIG_DIR", "JUPYTER_PREFER_ENV_PATH", "PODBAY_CONTROL")


def prefix() -> list[str]:
    """What to put before a command."""
    return [sys.executable, "-I", "-S", __file__]


def main(command: list[str]) -> None:
    with open(os.path.join(os.environ["PODBAY_CONTROL"], "session.json"), "rb") as file:
        session = json.load(file)
    try:
        # When memory runs out, Linux is to pick the user's largest process, never the server.
        with open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
    except OSError:
        pass
    if limit := session["process_limit"]:
        hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    if os.getcwd() == "/":  # the server's own, so no folder was asked for
        os.chdir(session["environment"]["PODBAY_NOTEBOOKS"])
    inherited = {name: value for name, value in os.environ.items() if name not in SERVER_ONLY}
    os.execvpe(command[0], command, inherited | session["environment"])


if __name__ == "__main__":
    main(sys.argv[1:])
