"""Raises a sandbox's limit on open files, and warns when a process reaches it."""

import resource
from contextlib import suppress

import psutil

from podbay_toolkit import control

MAX_OPEN_FILES = 2**20  # under a larger limit, programs that close every possible descriptor take minutes
NEARLY = 0.95  # a process at its limit closes some files again, so a sample seldom finds it exactly there


def raise_limit() -> None:
    """Raise the soft limit to the hard one.

    A login or a service usually passes on a soft limit of 1,024, which one data loader can use up.
    """
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, MAX_OPEN_FILES), hard))


class Watch:
    """Tells the open tabs while a process is at its limit, and a job's log the first time."""

    def __init__(self) -> None:
        self._warnings: list[str] = []
        self._logged: set[str] = set()

    def sample(self) -> None:
        """Look at every process, and publish the warnings if they have changed."""
        warnings = sorted(set(filter(None, map(_warning, psutil.Process().children(recursive=True)))))
        if warnings != self._warnings:
            self._warnings = warnings
            control.publish("open-files", {"warnings": warnings})
        for warning in set(warnings) - self._logged:
            self._logged.add(warning)
            control.log(f"Warning: {warning}")


def _warning(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        limit = process.rlimit(resource.RLIMIT_NOFILE)[0]
        if limit and process.num_fds() >= NEARLY * limit:
            return (
                f"{process.name()} has reached its limit of {limit:,} open files. "
                "Close files and sockets once they are used."
            )
    return ""
