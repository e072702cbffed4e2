"""How far `podbay up` is with its builds. It is kept in a file, for the terminal and the console to show."""

import re
import threading
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from podbay.settings.config import config
from workspaces.filesystem import write_atomically

_COUNTED = re.compile(r"(?:\[|Step )(\d+)/(\d+)(?:\] | : )(.*)")


class Build(BaseModel):
    title: str
    doing: str = ""
    done: int = 0
    total: int | None = None


_BUILDS = TypeAdapter(list[Build])


class Recorder:
    """Turns the logs of builds, from any thread, into their progress."""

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
                write_atomically(_file(), _BUILDS.dump_json(list(self._builds.values())))


def builds() -> list[Build]:
    """List the builds that the first session waits for."""
    try:
        return _BUILDS.validate_json(_file().read_bytes())
    except FileNotFoundError:
        return []


def clear() -> None:
    _file().unlink(missing_ok=True)


def _file() -> Path:
    return config().control_dir / "preparation.json"
