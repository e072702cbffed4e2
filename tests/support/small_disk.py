"""A file system that a test may fill."""

import subprocess
from contextlib import contextmanager

from tests.support.needs import need


@contextmanager
def small_disk(folder, *, mib, inodes=100_000):
    """Mounted on `folder` for the time being."""
    folder.mkdir(exist_ok=True)
    options = f"size={mib}m,nr_inodes={inodes},mode=755"
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]).returncode == 0
    need("a small volume", mounted, "run the tests as a root that may mount")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    """Take every byte that is left, as a program outside Podbay might. Returns the file."""
    with (file := folder / "filler").open("ab") as output:
        subprocess.run(["cat", "/dev/zero"], stdout=output, stderr=subprocess.DEVNULL)
    return file
