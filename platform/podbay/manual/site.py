"""Builds the manual for the console to serve."""

import logging
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

from workspaces import paths

BUILD_LIMIT_SECONDS = 120

log = logging.getLogger(__name__)
_building = threading.Lock()


def files() -> dict[str, bytes]:
    """Give the built site's files, by their paths.

    A process builds them on its first call, in a few seconds. So a start pays nothing, and the reference
    describes the code that is running, however it was installed.
    """
    with _building:
        return _build()


@cache
def _build() -> dict[str, bytes]:
    config = paths.bundled("docs").parent / "mkdocs.yml"
    with tempfile.TemporaryDirectory(prefix="podbay-manual-") as folder:
        # In another process, so that a web server does not keep MkDocs and the client in memory.
        command = [sys.executable, "-P", "-m", "mkdocs", "build", "--config-file", str(config)]
        done = subprocess.run(
            [*command, "--site-dir", folder], capture_output=True, text=True, timeout=BUILD_LIMIT_SECONDS
        )
        if done.returncode != 0:
            log.error("The manual could not be built:\n%s", done.stderr)
        done.check_returncode()
        built = (path for path in Path(folder).rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in built}
