"""Runs a command as the session's user sees it. Every kernel and terminal starts through here.

Usage: python -I -S enter.py COMMAND...

It imports little, as it is on the path to a first cell, and the spare kernel runs it on the image's Python.
"""

from __future__ import annotations

import json
import os
import resource
import signal
import sys

SERVER_ONLY = ("JUPYTER_CONFIG_DIR", "JUPYTER_PREFER_ENV_PATH", "PODBAY_CONTROL", "PODBAY_EXPORTS")


def prefix() -> list[str]:
    """Give the words to put before a command, so that it runs as the session's user sees it."""
    return [sys.executable, "-I", "-S", __file__]


def inheritable(variables: dict[str, str]) -> dict[str, str]:
    """Leave out the variables that are only for the server."""
    return {name: value for name, value in variables.items() if name not in SERVER_ONLY}


def enter_session(variables: dict[str, str]) -> dict[str, str]:
    """Put this process under the session's limits. Takes the server's variables, and returns the user's."""
    with open(os.path.join(variables["PODBAY_CONTROL"], "session.json"), "rb") as file:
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
    if os.getcwd() == "/":  # the server's own, so no folder was asked for
        os.chdir(session["environment"]["PODBAY_NOTEBOOKS"])
    return {**inheritable(variables), **session["environment"], **_exports(variables["PODBAY_EXPORTS"])}


def _exports(path: str) -> dict[str, str]:
    """Read the variables that conda's packages and the repository's scripts have set, if any."""
    if not os.path.exists(path):
        return {}
    with open(path, "rb") as file:
        return dict(json.load(file))


def execute(command: list[str], variables: dict[str, str]) -> None:
    """Replace this process with a command, or exit as a shell would if it cannot be run."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}.", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)  # as a shell would


if __name__ == "__main__":
    execute(sys.argv[1:], enter_session(dict(os.environ)))
