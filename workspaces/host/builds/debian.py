"""A minimal Debian file system, made from Debian's packages with no registry, no tools and no root.

The packages are only unpacked here. images/base/Dockerfile has dpkg install them properly.
"""

import hashlib
import io
import lzma
import re
import ssl
import tarfile
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import httpx

from workspaces.host import inherited
from workspaces.host.builds.cache import Log, build_failed

RELEASE = "bookworm"
EXTRA_PACKAGES = ["apt", "mawk", "usr-is-merged"]
MERGED_INTO_USR = ("bin", "lib", "lib64", "sbin")

Package = dict[str, str]


def write_root(mirror: str, archive: IO[bytes], log: Log) -> None:
    """Write the file system to `archive` as a tar, with the packages themselves in /bootstrap."""
    trust = ssl.create_default_context(cadata=inherited.ca_bundle().decode("ascii", "ignore"))
    transport = httpx.Client(
        base_url=f"{mirror.rstrip('/')}/", verify=trust, timeout=120, follow_redirects=True
    )
    with transport as client, ThreadPoolExecutor(6) as pool, tarfile.open(fileobj=archive, mode="w") as root:
        log(f"Reading the list of Debian {RELEASE}'s packages")
        listing = lzma.decompress(_download(client, f"dists/{RELEASE}/main/binary-amd64/Packages.xz"))
        packages = essential_packages(listing.decode())
        for folder in MERGED_INTO_USR:
            _add(root, folder, kind=tarfile.SYMTYPE, link=f"usr/{folder}")
        written: set[str] = set()
        files = pool.map(lambda package: _download(client, package["Filename"]), packages)
        for number, (package, deb) in enumerate(zip(packages, files, strict=True), 1):
            log(f"[{number}/{len(packages)}] {package['Package']}")
            if hashlib.sha256(deb).hexdigest() != package["SHA256"]:
                raise build_failed("The base image", f"{package['Filename']} does not have its listed hash")
            _unpack(deb, root, written)
            _add(root, f"bootstrap/{package['Package']}.deb", content=deb)
        _add(root, "usr/bin/awk", kind=tarfile.SYMTYPE, link="mawk")
        _add(root, "var/lib/dpkg/status")
        _add(root, "etc/apt/sources.list", content=f"deb {mirror} {RELEASE} main\n".encode())


def essential_packages(listing: str) -> list[Package]:
    """Debian's essential packages and apt, with all that they depend on."""
    stanzas = {text[9 : text.find("\n")]: text for text in listing.strip().split("\n\n")}
    pending = [*EXTRA_PACKAGES, *(name for name, text in stanzas.items() if "\nEssential: yes" in text)]
    chosen: dict[str, Package] = {}
    while pending:
        name = pending.pop()
        if name in chosen or name not in stanzas:  # a virtual package, which an extra one provides
            continue
        chosen[name] = package = dict(re.findall(r"^([\w-]+): (.*)$", stanzas[name], re.MULTILINE))
        for need in f"{package.get('Pre-Depends', '')},{package.get('Depends', '')}".split(","):
            choices = re.findall(r"(?:^|\|)\s*([\w.+-]+)", need)
            if choices and not set(choices) & set(EXTRA_PACKAGES):
                pending.append(choices[0])
    return [chosen[name] for name in sorted(chosen)]


def _download(client: httpx.Client, path: str) -> bytes:
    try:
        return client.get(path).raise_for_status().content
    except httpx.HTTPError as error:
        raise build_failed("The base image", f"{path} could not be downloaded ({error})") from error


def _unpack(deb: bytes, root: tarfile.TarFile, written: set[str]) -> None:
    with tarfile.open(fileobj=io.BytesIO(_data_member(deb))) as data:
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


def _data_member(deb: bytes) -> bytes:
    """A .deb is an `ar` archive: 8 bytes of magic, then members with 60-byte headers, at even offsets."""
    position = 8
    while True:
        header, position = deb[position : position + 60], position + 60
        size = int(header[48:58])
        if header.startswith(b"data.tar"):
            return deb[position : position + size]
        position += size + size % 2


def _add(
    root: tarfile.TarFile, name: str, *, kind: bytes = tarfile.REGTYPE, link: str = "", content: bytes = b""
) -> None:
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.size = kind, link, len(content)
    member.mode = 0o644 if kind == tarfile.REGTYPE else 0o755
    root.addfile(member, io.BytesIO(content))
