"""Turns the logs of the first builds into their progress."""

import re
import threading
from contextlib import suppress

from podbay.services import preparation
from podbay.services.preparation import Build
from workspaces.filesystem import write_atomically

_COUNTED = re.compile(r"(?:\[|Step )(\d+)/(\d+)(?:\] | : )(.*)")


class Recorder:
    """Keeps the file of progress up to date, from any thread."""

    def __init__(self) -> None:
        self._builds: dict[str, Build] = {}
        self._lock = threading.Lock()

    def watch(self, title: str, line: str | None) -> None:
        """Take a line of a build's log, or None for its end. One that logs nothing was cached."""
        with self._lock:
            if line is None and title not in self._builds:
                return
            build = self._builds.setdefault(title, Build(title=title))
            if line is None:
                build.doing, build.done, build.total = "", 1, 1
            elif counted := _COUNTED.match(line):
                # One short of the total, as work follows the last count.
                build.doing, build.done, build.total = counted[3], int(counted[1]), int(counted[2]) + 1
            else:
                build.doing = line
            with suppress(OSError):  # the build will say that the disk is full
                write_atomically(
                    preparation.file(), preparation.BUILDS.dump_json(list(self._builds.values()))
                )
