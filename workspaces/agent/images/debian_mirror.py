"""Where Debian's packages come from, if the operator has not said."""

import platform
import re
from contextlib import suppress
from pathlib import Path

APT_SOURCES = (Path("/etc/apt/sources.list"), Path("/etc/apt/sources.list.d/debian.sources"))
DEFAULT_MIRROR = "http://deb.debian.org/debian"


def own_debian_mirror() -> str:
    """Find the mirror that apt uses, if this machine runs Debian, and otherwise Debian's own."""
    with suppress(OSError):
        if platform.freedesktop_os_release()["ID"] == "debian":
            for sources in filter(Path.exists, APT_SOURCES):
                if mirror := mirror_in(sources.read_text(errors="replace")):
                    return mirror
    return DEFAULT_MIRROR


def mirror_in(sources: str) -> str | None:
    """Find the first mirror of Debian in a list of sources, in either of apt's formats."""
    found = re.search(
        r"^(?:deb\s+(?:\[.*?\]\s+)?|URIs:)\s*(https?://\S+/debian)/?\s", f"{sources}\n", re.MULTILINE
    )
    return found[1] if found else None
