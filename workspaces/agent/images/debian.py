"""A minimal Debian file system, made from Debian's packages with no registry, no tools and no root.

The packages are only unpacked here. images/base/Dockerfile has dpkg install them properly.
"""

import io
import tarfile
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from workspaces.agent.images.cache import Log
from workspaces.agent.network.credentials import without_credentials

RELEASE = "bookworm"
EXTRA_PACKAGES = ["apt", "mawk", "usr-is-merged"]
MERGED_INTO_USR = ("bin", "lib", "lib64", "sbin")


def write_root(mirror: str, archive: IO[bytes], log: Log) -> None:
    """Write the file system to `archive` as a tar, with the packages themselves in /bootstrap."""
    # Its libraries take megabytes, and most agents never get here.
    from workspaces.agent.images import debian_archive

    with (
        debian_archive.connect(mirror) as client,
        ThreadPoolExecutor(6) as pool,
        tarfile.open(fileobj=archive, mode="w") as root,
    ):
        log(f"Reading the list of Debian {RELEASE}'s packages")
        index = debian_archive.signed_index(client, RELEASE)
        packages = debian_archive.essential_packages(index, EXTRA_PACKAGES)
        for folder in MERGED_INTO_USR:
            _add(root, folder, kind=tarfile.SYMTYPE, link=f"usr/{folder}")
        written: set[str] = set()
        files = pool.map(lambda package: debian_archive.download_package(client, package), packages)
        for number, (package, deb) in enumerate(zip(packages, files, strict=True), 1):
            log(f"[{number}/{len(packages)}] {package['Package']}")
            _unpack(debian_archive.files_of(deb), root, written)
            _add(root, f"bootstrap/{package['Package']}.deb", content=deb)
        _add(root, "usr/bin/awk", kind=tarfile.SYMTYPE, link="mawk")
        _add(root, "var/lib/dpkg/status")
        sources = f"deb {without_credentials(mirror)} {RELEASE} main\n"
        _add(root, "etc/apt/sources.list", content=sources.encode())


def _unpack(data: tarfile.TarFile, root: tarfile.TarFile, written: set[str]) -> None:
    with data:
        for member in data:
            content = data.extractfile(member) if member.isreg() else None
            member.name = _merged(member.name)
            if member.islnk():
                member.linkname = _merged(member.linkname)
            if member.name not in written:  # packages share folders, and Docker refuses a repeat
                written.add(member.name)
                root.addfile(member, content)


def _merged(name: str) -> str:
    return f"./usr/{name[2:]}" if name[2:].split("/")[0] in MERGED_INTO_USR else name


def _add(
    root: tarfile.TarFile, name: str, *, kind: bytes = tarfile.REGTYPE, link: str = "", content: bytes = b""
) -> None:
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.size = kind, link, len(content)
    member.mode = 0o644 if kind == tarfile.REGTYPE else 0o755
    root.addfile(member, io.BytesIO(content))
