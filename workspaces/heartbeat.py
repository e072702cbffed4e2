"""A file whose age tells a health check whether a service with no port still does its work."""

import os
from contextlib import suppress
from pathlib import Path


def beat() -> None:
    if file := os.environ.get("PODBAY_HEARTBEAT_FILE"):
        with suppress(OSError):  # the check then fails, which is the way to say so
            Path(file).touch()
