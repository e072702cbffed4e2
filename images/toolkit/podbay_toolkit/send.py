"""The sandbox's end of `podbay cp` outward: packs a file or a folder as a tar stream.

Usage: podbay-send PATH > ARCHIVE
"""

import os
import stat
import sys
from pathlib import Path

from workspaces import archives


def main(given: str) -> str | None:
    """Pack to the standard output, and return why the archive is not whole, if it is not."""
    path = Path(os.path.realpath(given))
    try:
        if stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            return f"{given} is not a file or a folder"
        with archives.create(sys.stdout.buffer) as packer:
            packer.add(path, path.name or "root")
    except OSError as error:
        return f"{given}: {error.strerror}"
    if packer.left_out:
        return packer.left_out[0]
    if packer.changed:
        return f"{packer.changed[0]} changed while it was read"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
