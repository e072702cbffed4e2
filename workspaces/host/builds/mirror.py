"""Where Debian's packages come from, if the operator has not said."""

import platform
import re
from contextlib import suppress
from pathlib import Path

APT_SOURCES = (Path("/etc/apt/sources.list"), Path("/etc/apt/sources.list.d/debian.sources"))


def own_debian_mirror() -> str | None:
    """The mirror of this machine, if it runs Debian. Over HTTPS, as no signature will be checked."""
    with suppress(OSError):
        if platform.freedesktop_os_release()["ID"] != "debian":
            return None
        for sources in filter(Path.exists, APT_SOURCES):
            if mirror := mirror_in(sources.read_text(errors="replace")):
                return mirror
    return None


def mirror_in(sources: str) -> str | None:
    """Reads both of apt's formats."""
    found = re.search(
        r"^(?:deb (?:\[.*?\] )?|URIs: )\s*https?://(\S+/debian)/?\s", f"{sources}\n", re.MULTILINE
    )
    return f"https://{found[1]}" if found else None
